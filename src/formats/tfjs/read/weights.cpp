#include "formats/tfjs/read/weights.hpp"

#include <cmath>
#include <set>

#include "analysis/kernels/kernels.hpp"
#include "platform/confined.hpp"

namespace netgraft::tfjs {
namespace {

/// The files of one group, as if they were one.
class Shards {
 public:
  void add(const std::string& name, const Path& model) {
    const auto path = confined_path(model.parent_path(), name, model);
    require(path.has_value(), "the shard '{}' lies outside the model's folder", name);
    require(exists(*path), "the shard '{}' is missing; download it into the model's folder", name);
    files_.push_back(in_context([&] { return name; }, [&] { return FileRange::open(*path); }));
  }

  /// The next bytes, as uint8.
  Tensor take(uint64_t size) {
    Tensors parts;
    while (size > 0) {
      require(next_ < files_.size(), "its shards end {} bytes too early, so one is cut off", size);
      const FileRange& file = files_[next_];
      const uint64_t length = std::min(size, file.size() - offset_);
      parts.push_back(Tensor::from_file(DType::UInt8, {static_cast<int64_t>(length)}, file.part(offset_, length)));
      size -= length;
      offset_ += length;
      if (offset_ == file.size()) std::tie(next_, offset_) = std::pair(next_ + 1, 0);
    }
    if (parts.empty()) return Tensor::from_bytes(DType::UInt8, {0}, {});
    return parts.size() == 1 ? parts[0] : concatenated(parts, 0);
  }

  Tensor take(DType dtype, const Ints& shape) {
    const Tensor bytes = take(byte_size(dtype, shape));
    return Tensor::computed(dtype, shape, {&bytes, 1},
                            [bytes](char* out) { std::ranges::copy(bytes.bytes().view, out); });
  }

  /// Bytes that are left over show that the shards are not those of this manifest. Some converters pad them to words.
  void require_end() const {
    uint64_t left = 0;
    for (size_t i = next_; i < files_.size(); ++i) left += files_[i].size() - (i == next_ ? offset_ : 0);
    require(left < sizeof(float), "its shards have {} bytes more than its weights need, so they are another model's",
            left);
  }

 private:
  std::vector<FileRange> files_;
  size_t next_ = 0;
  uint64_t offset_ = 0;
};

Tensor strings_from(Shards& shards, const Ints& shape) {
  Strings strings;
  for (int64_t i = 0; i < element_count(shape); ++i)
    strings.emplace_back(shards.take(load<uint32_t>(shards.take(sizeof(uint32_t)).bytes().data())).bytes().view);
  return Tensor::of_strings(shape, std::move(strings));
}

Tensor dequantized(Shards& shards, const ModelJson& quantization, DType dtype, const Ints& shape) {
  const std::string stored = quantization.at("dtype");
  require(dtype == DType::Float32 || dtype == DType::Int32, "weights of type {} can't be quantised", dtype);
  if (stored == "float16") return converted(shards.take(DType::Float16, shape), dtype);
  require(stored == "uint8" || stored == "uint16", "quantisation to '{}' is not supported", stored);
  const Tensor codes = shards.take(*dtype_named(stored), shape);
  const double scale = quantization.at("scale");
  const double least = quantization.at("min");
  return Tensor::computed(dtype, shape, {&codes, 1}, [=](char* out) {
    codes.stream_reals([&](std::span<const double> piece, int64_t first) {
      Reals values(piece.begin(), piece.end());
      for (double& value : values)
        value = dtype == DType::Int32 ? std::floor((value * scale) + least + 0.5) : (value * scale) + least;
      encode(values, dtype, out + (first * sizeof(float)));
    });
  });
}

Tensor next_weight(Shards& shards, const ModelJson& entry) {
  const std::string type = entry.at("dtype");
  const auto shape = entry.at("shape").get<Ints>();
  if (type == "string") return strings_from(shards, shape);
  require(type == "float32" || type == "int32" || type == "bool" || type == "complex64", "its type '{}' is unknown",
          type);
  const DType dtype = *dtype_named(type);
  return entry.contains("quantization") ? dequantized(shards, entry["quantization"], dtype, shape)
                                        : shards.take(dtype, shape);
}

}  // namespace

Weights read_weights(const ModelJson& model, const Path& file) {
  Weights weights;
  std::set<std::string> names;
  for (const ModelJson& group : model.value("weightsManifest", ModelJson::array())) {
    Shards shards;
    for (const std::string name : group.at("paths")) {
      require(names.insert(Path(name).lexically_normal()).second, "it lists the shard '{}' twice", name);
      shards.add(name, file);
    }
    for (const ModelJson& entry : group.at("weights")) {
      const std::string name = entry.at("name");
      const Tensor tensor =
          in_context([&] { return fmt::format("the weight '{}'", name); }, [&] { return next_weight(shards, entry); });
      require(weights.emplace(name, tensor).second,
              "it has two weights called '{}'; give their layers names of their own", name);
    }
    shards.require_end();
  }
  return weights;
}

}  // namespace netgraft::tfjs
