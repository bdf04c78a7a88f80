#include "onnx/external_data.hpp"

#include <onnx/onnx_pb.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

Path resolved(const Path& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path.empty() ? "." : path, ignored), ignored);
}

bool is_inside(const Path& file, const Path& folder) {
  const Path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

uint64_t count_in(const onnx::StringStringEntryProto& entry) {
  const auto number = parse_integer(entry.value());
  if (!number || *number < 0) fail("its external data has the {} '{}'", entry.key(), entry.value());
  return *number;
}

std::string location_of(const onnx::TensorProto& tensor) {
  std::string location;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
  }
  return location;
}

}  // namespace

ExternalData::ExternalData(const Path& model, Path folder)
    : folder_(folder.empty() ? model.parent_path() : std::move(folder)),
      real_model_folder_(resolved(model).parent_path()) {}

FileRange ExternalData::find(const onnx::TensorProto& tensor, uint64_t size) {
  const std::string location = location_of(tensor);
  uint64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "offset") offset = count_in(entry);
    if (entry.key() == "length" && count_in(entry) != 0) size = count_in(entry);
  }
  return in_context([&] { return fmt::format("external data '{}'", location); },
                    [&] { return open(location).part(offset, size); });
}

const Path& ExternalData::path_of(const onnx::TensorProto& tensor) {
  const auto [entry, is_new] = paths_.try_emplace(location_of(tensor));
  if (is_new) entry->second = resolved(folder_ / entry->first);
  return entry->second;
}

const FileRange& ExternalData::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const Path path = folder_ / location;
  const Path target = resolved(path);
  // In a download cache, the model and its weights are both links into one folder of blobs.
  const bool confined = is_inside(target, resolved(folder_)) || target.parent_path() == real_model_folder_;
  require(Path(location).is_relative() && !location.contains('\0') &&
              is_inside(Path(location).lexically_normal(), ".") && confined,
          "it lies outside the model's folder; move it there and correct the location");
  require(std::filesystem::exists(target), "{} is missing; put it there, or name its folder with --external-data-dir",
          path.string());
  return files_[location] = FileRange::open(target);
}

}  // namespace netgraft
