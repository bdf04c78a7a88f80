#include "formats/torch/read/extra_files.hpp"

namespace netgraft::torch {

Metadata extra_files_of(const Folder& folder, std::string_view prefix) {
  std::map<std::string, FileRange> files;
  for (const std::string& entry : folder.names()) {
    if (entry.starts_with(prefix)) files[entry.substr(prefix.size())] = folder.entry(entry);
  }
  return as_metadata(files);
}

}  // namespace netgraft::torch
