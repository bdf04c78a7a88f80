// The files of a result besides the one that -o names: the parts of a model that becomes several, and what its users
// need beside it. A hidden file lists them, so that a later run at that path knows which are its own to replace.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft {

/// Of out/model.onnx and "encoder_model", out/encoder_model.onnx.
Path path_of_part(const Path& output, const std::string& part);

class ResultFolder {
 public:
  /// Tells the OutputTransaction of all the files.
  ResultFolder(const Path& output, const Strings& parts, std::vector<SideFile> side_files);

  /// For when the parts are written. It removes what only the earlier result had.
  void write() const;
  /// Within the folder.
  Strings side_file_names() const;

 private:
  Path output_;
  Path folder_;
  Path record_;
  std::vector<Path> parts_;
  /// Those that are there already, and not ours, are in the second list alone.
  std::vector<SideFile> written_;
  Strings side_file_names_;
  std::vector<Path> owned_;
};

}  // namespace netgraft
