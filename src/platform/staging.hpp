// Files that are complete, and wait in scratch folders for their names.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "platform/destination.hpp"

namespace netgraft {

class ScratchFolder;

struct StagedFile {
  Destination destination;
  /// Empty while the file has no name, which lets the system remove it if the process dies.
  Path temporary;
  std::shared_ptr<ScratchFolder> folder;

  /// Chooses `temporary`, and makes its folder.
  void find_room();
};

/// Files that make sense only together, such as a model and its weights.
struct StagedResult {
  /// All the names are below it.
  Path root;
  std::vector<StagedFile> files;
  /// Files of an earlier result, which go.
  std::vector<Path> stale;

  bool replaces_anything() const;
  /// Moves the files into a scratch folder that is laid out as `root` will be, and returns that.
  Path lay_out();
  /// Gives the result a new name like that of `output`, which is its one file, its main file or its folder. Returns
  /// what stands for `output` there.
  Path put_aside(const Path& output, const std::function<bool(const Path&)>& is_planned);
  /// Whenever the process dies, the names lead either to all the old files or to all the new ones. With `flushes`
  /// that holds for a power cut too.
  void put_in_place(bool flushes) const;

  /// Empty until lay_out().
  Path layout;
};

}  // namespace netgraft
