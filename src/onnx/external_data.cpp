#include "onnx/external_data.hpp"

#include <onnx/onnx_pb.h>

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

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

ExternalData::ExternalData(const Path& model, Path folder, bool stays_unopened)
    : folder_(folder.empty() ? model.parent_path() : std::move(folder)),
      model_(model),
      stays_unopened_(stays_unopened) {}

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
  if (!is_new) return entry->second;
  entry->second = resolved(folder_ / entry->first);
  note_input({entry->second, InputFile::Kind::OnnxWeights, stays_unopened_ ? Path() : model_});
  return entry->second;
}

const FileRange& ExternalData::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const auto target = confined_path(folder_, location, model_);
  require(target.has_value(), "it lies outside the model's folder; move it there and correct the location");
  require(std::filesystem::exists(*target), "{} is missing; put it there, or name its folder with --external-data-dir",
          (folder_ / location).string());
  // path_of() has noted it already, as weights.
  const Peeking peeking;
  return files_[location] = FileRange::open(*target);
}

}  // namespace netgraft
