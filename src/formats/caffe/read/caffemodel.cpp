#include "formats/caffe/read/caffemodel.hpp"

#include <algorithm>
#include <array>

#include "analysis/kernels/kernels.hpp"
#include "platform/error.hpp"
#include "support/wire.hpp"

namespace netgraft::caffe {
namespace {

constexpr uint32_t kNetName = 1;
constexpr uint32_t kV1Layers = 2;
constexpr uint32_t kV2Layers = 100;

struct LayerFields {
  uint32_t name;
  uint32_t blobs;
  uint32_t v0_layer = 0;
};
constexpr LayerFields kV0{.name = 1, .blobs = 50};
constexpr LayerFields kV1{.name = 4, .blobs = 6, .v0_layer = 1};
constexpr LayerFields kV2{.name = 1, .blobs = 7};

/// Fields 1 to 4 are the old num, channels, height and width. The raw ones are NVIDIA's and OpenCV's.
enum BlobField : uint8_t { kWidth = 4, kFloats = 5, kShape = 7, kDoubles = 8, kRawType = 10, kRawData = 12 };

int64_t number_in(const wire::Field& field) {
  std::string_view bytes = field.content;
  return static_cast<int64_t>(wire::take_varint(bytes));
}

DType raw_dtype(int64_t code) {
  constexpr auto kTypes = std::to_array({DType::Float64, DType::Float32, DType::Float16});
  require(code >= 0 && code < std::ssize(kTypes), "its raw data has type {}, which is not supported", code);
  return kTypes[code];
}

Ints dims_in(std::string_view shape) {
  Ints dims;
  while (!shape.empty()) {
    const wire::Field field = wire::take_field(shape);
    if (field.number != 1) continue;
    for (std::string_view run = field.content; !run.empty();)
      dims.push_back(static_cast<int64_t>(wire::take_varint(run)));
  }
  return dims;
}

/// The bytes of a repeated number. Caffe writes one packed run, which stays in the file; others are joined.
class Runs {
 public:
  void add(std::string_view run) {
    if (++count_ == 1) {
      first_ = run;
      return;
    }
    if (count_ == 2) joined_ = first_;
    joined_ += run;
  }
  bool empty() const { return count_ == 0; }
  FileRange take(const FileRange& file, const char* base) {
    return count_ == 1 ? file.part(first_.data() - base, first_.size()) : FileRange::of(std::move(joined_));
  }

 private:
  size_t count_ = 0;
  std::string_view first_;
  std::string joined_;
};

class ModelReader {
 public:
  explicit ModelReader(const Path& path) : file_(FileRange::open(path)), content_(file_.read()) {}

  std::vector<StoredLayer> layers() const {
    require(!content_.view.starts_with("\x89HDF"), "weights in HDF5 are not supported; save them as a .caffemodel");
    std::vector<StoredLayer> found;
    bool has_layers = false;
    for (std::string_view rest = content_.view; !rest.empty();) {
      const wire::Field field = wire::take_field(rest);
      file_.note_visit(field.whole.data());
      if (!field.delimited || (field.number != kV1Layers && field.number != kV2Layers)) continue;
      has_layers = true;
      StoredLayer stored = layer(field.content, field.number == kV1Layers ? kV1 : kV2);
      if (!stored.blobs.empty()) found.push_back(std::move(stored));
    }
    require(has_layers, "it has no layers, so it is not a caffemodel");
    return found;
  }

 private:
  StoredLayer layer(std::string_view message, const LayerFields& numbers) const {
    StoredLayer stored;
    std::vector<std::string_view> blobs;
    while (!message.empty()) {
      const wire::Field field = wire::take_field(message);
      if (!field.delimited) continue;
      file_.note_visit(field.whole.data());
      if (field.number == numbers.v0_layer) return layer(field.content, kV0);
      if (field.number == numbers.name) stored.name = field.content;
      if (field.number == numbers.blobs) blobs.push_back(field.content);
    }
    for (const std::string_view bytes : blobs) {
      const auto describe = [&] { return fmt::format("blob {} of layer '{}'", stored.blobs.size(), stored.name); };
      stored.blobs.push_back(in_context(describe, [&] { return blob(bytes); }));
    }
    return stored;
  }

  Tensor blob(std::string_view message) const {
    Ints shape;
    Ints old_shape;
    Runs floats;
    Runs doubles;
    Runs raw;
    int64_t raw_type = 0;
    while (!message.empty()) {
      const wire::Field field = wire::take_field(message);
      if (field.delimited) file_.note_visit(field.whole.data());
      if (field.number <= kWidth) {
        old_shape.resize(kWidth);
        old_shape[field.number - 1] = number_in(field);
      }
      if (field.number == kShape) shape = dims_in(field.content);
      if (field.number == kFloats) floats.add(field.content);
      if (field.number == kDoubles) doubles.add(field.content);
      if (field.number == kRawData) raw.add(field.content);
      if (field.number == kRawType) raw_type = number_in(field);
    }
    const auto tensor = [&](DType dtype, Runs& runs) {
      const FileRange range = runs.take(file_, content_.data());
      const Tensor stored = Tensor::from_file(dtype, old_shape.empty() ? shape : old_shape, range);
      return dtype == DType::Float32 ? stored : converted(stored, DType::Float32);
    };
    if (!doubles.empty()) return tensor(DType::Float64, doubles);
    return floats.empty() && !raw.empty() ? tensor(raw_dtype(raw_type), raw) : tensor(DType::Float32, floats);
  }

  FileRange file_;
  Bytes content_;
};

}  // namespace

std::vector<StoredLayer> read_caffemodel(const Path& path) { return ModelReader(path).layers(); }

bool starts_like_caffemodel(std::string_view bytes) {
  auto field = wire::peek_field(bytes);
  if (field && field->number == kNetName && field->delimited)
    field = wire::peek_field(bytes.substr(field->whole.size()));
  return field && field->number == kV2Layers && field->delimited;
}

}  // namespace netgraft::caffe
