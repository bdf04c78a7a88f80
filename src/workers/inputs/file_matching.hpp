// Finds the files of input data, and which input each is for.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

struct DataFile {
  /// An array or an image is for one input. The others hold whole sets of inputs.
  enum class Kind : uint8_t { Array, Image, Archive, Json };

  Path path;
  Kind kind;
  /// The part of the path that may name an input, without the extension.
  std::string label;

  bool holds_one_input() const { return kind == Kind::Array || kind == Kind::Image; }
};

/// Judged by the extension alone.
bool is_data_file(const Path& path);
DataFile named_data_file(const Path& path);
/// In the order of their names. A folder that has none of its own stands for the folders in it.
std::vector<DataFile> data_files_in(const Path& folder, const Values& inputs);

/// Deals out files that hold one input each. Every row of the result has a file for each input, in the inputs' order.
/// `is_ordered` says that the user chose the order of the files, which then decides what their names leave open.
std::vector<std::vector<DataFile>> match_to_inputs(const std::vector<DataFile>& files, const Values& inputs,
                                                   bool is_ordered);

}  // namespace netgraft
