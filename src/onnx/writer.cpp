#include <onnx/defs/printer.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <sstream>

#include "onnx/io.hpp"
#include "onnx/proto.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/output_file.hpp"
#include "support/progress.hpp"
#include "support/system.hpp"

namespace netgraft {
namespace {

constexpr uint64_t kExternalAlignment = 4096;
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

class Writer {
 public:
  Writer(const Model& model, Path path, const OnnxWriteOptions& options)
      : path_(std::move(path)), options_(options), weights_(model_to_proto(model, *proto_)) {}

  uint64_t write() {
    OutputFile file(unless_spared(path_));
    lay_out_inline();
    if (options_.external_data || inline_size() > INT_MAX) {
      lay_out_external();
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
    parallel_for(2 + (runs_.end() - small), [&](size_t task) {
      if (task == 0) validate_proto(*proto_, weights_);
      if (task == 1) std::for_each(runs_.begin(), small, write);
      if (task > 1) write(small[static_cast<ptrdiff_t>(task) - 2]);
    });
    std::vector<OutputFile*> files;
    for (OutputFile& data : data_files_) files.push_back(&data);
    files.push_back(&file);
    OutputFile::commit_together(path_.parent_path(), files);
    return total;
  }

 private:
  Path unless_spared(Path path) const {
    std::error_code ignored;
    require(options_.spared_files.empty() || !options_.spared_files.contains(std::filesystem::canonical(path, ignored)),
            "{} holds the weights of the model that was read; choose another name with -o or --save-external-data",
            path.string());
    return path;
  }

  void lay_out_inline() {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].proto->external_data_size() == 0) weights_[i].proto->set_raw_data(wire::payload_reference(i));
    }
    pieces_ = wire::splice(proto_->SerializeAsString(), model_layout(),
                           [&](size_t index) { return weights_[index].tensor.byte_size(); });
  }

  uint64_t inline_size() const {
    uint64_t size = 0;
    for (const auto& piece : pieces_)
      size += piece.bytes.size() + (piece.payload ? weights_[*piece.payload].tensor.byte_size() : 0);
    return size;
  }

  void lay_out_external() {
    std::string name = options_.external_data.value_or("");
    if (name.empty()) name = path_.filename().string() + ".data";
    const Path relative = Path(name).lexically_normal();
    if (relative.is_absolute() || *relative.begin() == ".." || relative == path_.filename()) {
      throw UsageError(fmt::format("external data must be a file of its own in the model's folder, not '{}'", name));
    }
    if (!options_.external_data) log::info("Weights go to {}", (path_.parent_path() / name).string());
    std::string location;
    uint64_t end = 0;
    for (const Weight& weight : weights_) {
      const uint64_t size = weight.tensor.byte_size();
      // Runtimes read small shapes and axes while loading, and can't when those are external.
      const bool steers_shapes = weight.tensor.rank() <= 1 && size <= 256 && weight.tensor.dtype() == DType::Int64;
      if (size == 0 || size < options_.external_threshold || steers_shapes) continue;
      if (data_files_.empty() || options_.one_file_per_tensor) {
        location = options_.one_file_per_tensor ? fmt::format("{}.{}", name, data_files_.size()) : name;
        data_files_.emplace_back(unless_spared(path_.parent_path() / location));
        end = 0;
      }
      const uint64_t offset = (end + kExternalAlignment - 1) / kExternalAlignment * kExternalAlignment;
      end = offset + size;
      weight.proto->clear_raw_data();
      weight.proto->set_data_location(onnx::TensorProto::EXTERNAL);
      add_entry(*weight.proto, "location", location);
      add_entry(*weight.proto, "offset", std::to_string(offset));
      add_entry(*weight.proto, "length", std::to_string(size));
      runs_.push_back({.file = &data_files_.back(), .offset = offset, .parts = {&weight.tensor}, .size = size});
      if (options_.one_file_per_tensor) {
        // Thousands of files can't all stay open until the end.
        write_run(runs_.back());
        runs_.pop_back();
        data_files_.back().close();
      }
    }
    if (!runs_.empty()) data_files_.back().reserve(end);
    lay_out_inline();
  }

  void plan_runs(OutputFile& file) {
    constexpr uint64_t kRunSize = 256 << 10;
    file.reserve(inline_size());
    Run run{.file = &file, .offset = 0};
    for (const wire::Piece& piece : pieces_) {
      run.parts.emplace_back(piece.bytes);
      run.size += piece.bytes.size();
      if (piece.payload) {
        const Tensor& tensor = weights_[*piece.payload].tensor;
        run.parts.emplace_back(&tensor);
        run.size += tensor.byte_size();
      }
      if (run.size >= kRunSize || !piece.payload) {
        runs_.push_back(std::exchange(run, {.file = &file, .offset = run.offset + run.size}));
      }
    }
  }

  Path path_;
  const OnnxWriteOptions& options_;
  google::protobuf::Arena arena_;
  onnx::ModelProto* proto_ = google::protobuf::Arena::Create<onnx::ModelProto>(&arena_);
  std::vector<Weight> weights_;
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

bool replaces_file(const Path& source, const Path& output) {
  std::error_code ignored;
  return std::filesystem::equivalent(source, output, ignored) && !is_symlink(output, ignored);
}

void spare_source_weights(const Path& source, OnnxReadOptions& read, const Path& output, OnnxWriteOptions& write) {
  // Weights that were ignored are still needed.
  if (replaces_file(source, output) && !read.ignore_external_data) return;
  read.on_data_file = [&write](const Path& file) { write.spared_files.insert(file); };
}

uint64_t write_onnx(const Model& model, const Path& path, const OnnxWriteOptions& options) {
  return Writer(model, path, options).write();
}

std::string serialize_onnx(const Model& model) {
  onnx::ModelProto proto;
  for (const Weight& weight : model_to_proto(model, proto)) embed_tensor(weight.tensor, *weight.proto);
  return proto.SerializeAsString();
}

std::string to_onnx_text(const Model& model) {
  onnx::ModelProto proto;
  for (const Weight& weight : model_to_proto(model, proto)) embed_typed(weight.tensor, *weight.proto);
  std::ostringstream text;
  text << proto;
  return text.str();
}

void validate_onnx(const Model& model) {
  onnx::ModelProto proto;
  const std::vector<Weight> weights = model_to_proto(model, proto);
  validate_proto(proto, weights);
}

}  // namespace netgraft
