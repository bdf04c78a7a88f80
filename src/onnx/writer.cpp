#include <onnx/defs/printer.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <sstream>

#include "onnx/io.hpp"
#include "onnx/proto.hpp"
#include "onnx/weight_files.hpp"
#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "platform/system.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

constexpr uint64_t kExternalAlignment = 4096;
/// Keeping track of such a tensor would take more memory than a copy.
constexpr uint64_t kLargestEmbeddedTensor = 128;
/// Smaller tensors share a system call with the bytes around them.
constexpr uint64_t kLargestGatheredTensor = 16 << 10;

/// Bytes and tensors that follow one another in a file.
struct Run {
  OutputFile* file;
  uint64_t offset;
  std::vector<std::variant<std::string_view, const Tensor*>> parts;
  uint64_t size = 0;
};

void write_run(const Run& run) {
  uint64_t offset = run.offset;
  std::string gathered;
  const auto put = [&](std::string_view bytes) {
    run.file->write_at(std::exchange(offset, offset + bytes.size()), bytes);
  };
  for (const auto& part : run.parts) {
    const auto* const* tensor = std::get_if<const Tensor*>(&part);
    if (tensor == nullptr) {
      gathered += std::get<std::string_view>(part);
    } else if ((*tensor)->byte_size() <= kLargestGatheredTensor) {
      gathered += (*tensor)->bytes().view;
    } else {
      put(std::exchange(gathered, {}));
      (*tensor)->stream_in_parallel(
          [&](std::string_view piece, uint64_t at) { run.file->write_at(offset + at, piece); });
      offset += (*tensor)->byte_size();
    }
  }
  put(gathered);
}

void add_entry(onnx::TensorProto& proto, const char* key, const std::string& value) {
  auto& entry = *proto.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

bool goes_outside(const Tensor& tensor, uint64_t threshold) {
  // Runtimes read shapes and axes while loading, and can't when those are external.
  const bool steers_shapes = tensor.rank() <= 1 && tensor.dtype() == DType::Int64 && may_steer_inference(tensor);
  return tensor.byte_size() > 0 && tensor.byte_size() >= threshold && !steers_shapes;
}

/// A low threshold can send out what inference must read, such as the scales of a Resize.
bool is_valid_with_threshold(const Model& model, uint64_t threshold) {
  const log::Muted muted;
  try {
    validate_model(model, [&](const Tensor& tensor) { return goes_outside(tensor, threshold); });
  } catch (const Error&) {
    return false;
  }
  return true;
}

class Writer {
 public:
  Writer(const Model& model, Path path, const OnnxWriteOptions& options)
      : model_(model), path_(std::move(path)), options_(options), weight_files_(path_, options) {}

  WrittenOnnx write() {
    if (OutputTransaction* transaction = OutputTransaction::covering(path_)) transaction->expect_onnx(path_);
    OutputFile file(path_);
    if (!options_.external_data) lay_out();
    has_external_data_ = options_.external_data || inline_size() > INT_MAX;
    if (has_external_data_) {
      if (!options_.external_data) log::info("Weights go to {}", weight_files_.plan(0).string());
      lay_out();
      if (!runs_.empty()) data_files_.back().reserve(data_end_);
      require(inline_size() <= INT_MAX, "the model takes more than 2 GB even with external weights");
    }
    plan_runs(file);

    uint64_t total = 0;
    for (const Run& run : runs_) total += run.size;
    Progress progress("Writing", total);
    const auto write = [&](const Run& run) {
      write_run(run);
      progress.advance(run.size);
    };
    std::ranges::stable_sort(runs_, std::greater(), &Run::size);
    const auto small = std::ranges::find_if(runs_, [](const Run& run) { return run.size <= kLargestParallelTensor; });
    Strings objections;
    parallel_for(2 + (runs_.end() - small), [&](size_t task) {
      if (task == 0)
        objections = validate_model(model_, std::bind_front(&Writer::is_external, this), path_.parent_path());
      if (task == 1) std::for_each(runs_.begin(), small, write);
      if (task > 1) write(small[static_cast<ptrdiff_t>(task) - 2]);
    });
    std::vector<OutputFile*> files;
    for (OutputFile& data : data_files_) files.push_back(&data);
    files.push_back(&file);
    OutputFile::commit_together(path_.parent_path(), files, weight_files_.stale());
    if (has_odd_location_) objections.emplace_back("its external data is a link, or has '..' in its name");
    return {total, objections};
  }

 private:
  bool is_external(const Tensor& tensor) const {
    return has_external_data_ && goes_outside(tensor, options_.external_threshold);
  }

  void lay_out() {
    weights_.clear();
    const std::string skeleton = model_to_bytes(model_, [&](const Tensor& tensor, onnx::TensorProto& proto) {
      if (is_external(tensor)) return place_outside(weights_.emplace_back(tensor), proto);
      if (proto.external_data_size() > 0) return;
      if (tensor.byte_size() <= kLargestEmbeddedTensor && tensor.byte_size() != wire::kReferenceSize)
        return embed_tensor(tensor, proto);
      proto.set_raw_data(wire::payload_reference(weights_.size()));
      weights_.push_back(tensor);
    });
    pieces_ = wire::splice(skeleton, model_layout(), [&](size_t index) { return weights_[index].byte_size(); });
  }

  uint64_t inline_size() const {
    uint64_t size = 0;
    for (const auto& piece : pieces_)
      size += piece.bytes.size() + (piece.payload ? weights_[*piece.payload].byte_size() : 0);
    return size;
  }

  void place_outside(const Tensor& tensor, onnx::TensorProto& proto) {
    if (data_files_.empty() || options_.one_file_per_tensor) {
      location_ = weight_files_.location(data_files_.size());
      const Path file = weight_files_.plan(data_files_.size());
      has_odd_location_ = has_odd_location_ || location_.contains("..") || is_symlink(file);
      data_files_.emplace_back(file, path_);
      data_end_ = 0;
    }
    const uint64_t size = tensor.byte_size();
    const uint64_t offset = (data_end_ + kExternalAlignment - 1) / kExternalAlignment * kExternalAlignment;
    data_end_ = offset + size;
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    add_entry(proto, "location", location_);
    add_entry(proto, "offset", std::to_string(offset));
    add_entry(proto, "length", std::to_string(size));
    Run run{.file = &data_files_.back(), .offset = offset, .parts = {&tensor}, .size = size};
    if (!options_.one_file_per_tensor) return runs_.push_back(std::move(run));
    // Thousands of files can't all stay open until the end.
    write_run(run);
    data_files_.back().close();
  }

  void plan_runs(OutputFile& file) {
    constexpr uint64_t kRunSize = 256 << 10;
    file.reserve(inline_size());
    Run run{.file = &file, .offset = 0};
    for (const wire::Piece& piece : pieces_) {
      run.parts.emplace_back(piece.bytes);
      run.size += piece.bytes.size();
      if (piece.payload) {
        const Tensor& tensor = weights_[*piece.payload];
        run.parts.emplace_back(&tensor);
        run.size += tensor.byte_size();
      }
      if (run.size >= kRunSize || !piece.payload) {
        runs_.push_back(std::exchange(run, {.file = &file, .offset = run.offset + run.size}));
      }
    }
  }

  const Model& model_;
  Path path_;
  const OnnxWriteOptions& options_;
  WeightFiles weight_files_;
  bool has_odd_location_ = false;
  bool has_external_data_ = false;
  /// The name and the size so far of the last data file.
  std::string location_;
  uint64_t data_end_ = 0;
  std::deque<Tensor> weights_;
  std::vector<wire::Piece> pieces_;
  std::deque<OutputFile> data_files_;
  std::vector<Run> runs_;
};

/// ONNX's printer shows raw bytes only for a few types, and its parser reads only the typed fields.
void embed_typed(const Tensor& tensor, onnx::TensorProto& proto) {
  if (tensor.dtype() == DType::Float32) {
    for (const double value : tensor.reals()) proto.add_float_data(static_cast<float>(value));
  } else if (tensor.dtype() == DType::Int64) {
    for (const int64_t value : tensor.ints()) proto.add_int64_data(value);
  } else if (tensor.dtype() == DType::Bool || (is_integer(tensor.dtype()) && bit_width(tensor.dtype()) < 32)) {
    for (const int64_t value : tensor.ints()) proto.add_int32_data(static_cast<int32_t>(value));
  } else {
    embed_tensor(tensor, proto);
  }
}

}  // namespace

WrittenOnnx write_onnx(const Model& model, const Path& path, const OnnxWriteOptions& options) {
  const uint64_t usual = OnnxWriteOptions().external_threshold;
  OnnxWriteOptions chosen = options;
  if (options.external_threshold < usual && !is_valid_with_threshold(model, options.external_threshold)) {
    log::info("Tensors under {} bytes stay in the model, because shape inference reads some of them", usual);
    chosen.external_threshold = usual;
  }
  return Writer(model, path, chosen).write();
}

std::string serialize_onnx(const Model& model) { return model_to_bytes(model, embed_tensor); }

std::string to_onnx_text(const Model& model) {
  onnx::ModelProto proto;
  model_to_proto(model, proto, embed_typed);
  std::ostringstream text;
  text << proto;
  return text.str();
}

void validate_onnx(const Model& model) {
  validate_model(model, [](const Tensor& /*tensor*/) { return false; });
}

}  // namespace netgraft
