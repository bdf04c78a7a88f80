#include "formats/huggingface/read/safetensors.hpp"

#include <map>

#include "support/model_json.hpp"

namespace netgraft::huggingface {
namespace {

/// The format's own limit.
constexpr uint64_t kLargestHeader = 100'000'000;
constexpr int kDeepestHeader = 3;

DType dtype_called(const std::string& name) {
  using enum DType;
  static const std::map<std::string_view, DType> types{
      {"BOOL", Bool},
      {"I8", Int8},
      {"I16", Int16},
      {"I32", Int32},
      {"I64", Int64},
      {"U8", UInt8},
      {"U16", UInt16},
      {"U32", UInt32},
      {"U64", UInt64},
      {"F16", Float16},
      {"BF16", BFloat16},
      {"F32", Float32},
      {"F64", Float64},
      {"C64", Complex64},
      {"F4", Float4E2M1},
      {"F8_E4M3", Float8E4M3FN},
      {"F8_E4M3FNUZ", Float8E4M3FNUZ},
      {"F8_E5M2", Float8E5M2},
      {"F8_E5M2FNUZ", Float8E5M2FNUZ},
      {"F8_E8M0", Float8E8M0},
  };
  require(types.contains(name), "its type '{:.40}' is unknown", name);
  return types.at(name);
}

struct StoredTensor {
  std::string name;
  Tensor tensor;
  std::pair<int64_t, int64_t> range;
};

StoredTensor stored_tensor(const std::string& name, const ModelJson& entry, const FileRange& data) {
  const auto offsets = entry.at("data_offsets").get<Ints>();
  require(offsets.size() == 2 && offsets[0] >= 0 && offsets[0] <= offsets[1], "its data_offsets are no range");
  const FileRange content = data.part(offsets[0], offsets[1] - offsets[0]);
  const DType dtype = dtype_called(entry.at("dtype").get<std::string>());
  return {name, Tensor::from_file(dtype, entry.at("shape").get<Ints>(), content), {offsets[0], offsets[1]}};
}

}  // namespace

bool starts_safetensors(std::string_view content) {
  const std::string_view start = content.substr(std::min(content.size(), sizeof(uint64_t)), 2);
  return (start == "{\"" || start == "{}" || start == "{ " || start == "{\n") &&
         load<uint64_t>(content.data()) >> 32 == 0;
}

NamedTensors read_safetensors(const FileRange& file) {
  require(starts_safetensors(file.read().view), "it doesn't start as a safetensors file does; download it again");
  const auto length = load<uint64_t>(file.part(0, sizeof(uint64_t)).read().data());
  require(length <= kLargestHeader, "its header has {} bytes, and the limit is {}", length, kLargestHeader);
  const ModelJson header = parse_model_json(file.part(sizeof length, length).read().view, kDeepestHeader);
  const FileRange data = file.part(sizeof length + length, file.size() - sizeof length - length);

  std::vector<StoredTensor> stored;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    in_context(
        [&] { return fmt::format("the tensor '{}'", name); },
        [&] { reading_json("its entry is damaged", [&] { stored.push_back(stored_tensor(name, entry, data)); }); });
  }
  // A key that is there twice leaves a gap too.
  std::ranges::stable_sort(stored, {}, &StoredTensor::range);
  NamedTensors tensors;
  int64_t end = 0;
  for (StoredTensor& next : stored) {
    require(next.range.first == end, "the tensor '{}' {} the one before it, so the file is damaged", next.name,
            next.range.first < end ? "overlaps" : "leaves a gap after");
    end = next.range.second;
    tensors.emplace_back(std::move(next.name), std::move(next.tensor));
  }
  require(std::cmp_equal(end, data.size()), "{} bytes at its end belong to no tensor, so the file is damaged",
          data.size() - end);
  return tensors;
}

}  // namespace netgraft::huggingface
