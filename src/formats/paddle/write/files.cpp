// Names the values, and lays programs, code and weights out in a folder.
#include <algorithm>
#include <atomic>
#include <deque>
#include <ranges>
#include <set>

#include "formats/paddle/write/printers.hpp"
#include "formats/paddle/write/python_text.hpp"
#include "formats/paddle/write/writer.hpp"
#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "platform/system.hpp"
#include "support/file_record.hpp"
#include "support/indexed.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"

namespace netgraft::paddle {
namespace {

/// Inputs and outputs keep their names if they can. The others become identifiers, and so are safe as file names.
void name_values(Graph& graph) {
  std::unordered_set<std::string> interface{"", "feed", "fetch"};
  std::unordered_set<const Value*> named;
  const auto keep = [&](Value* value, const std::string& wish) {
    // Paddle gives @ a meaning, and # marks our temporaries.
    std::string name = wish;
    std::ranges::replace_if(name, [](char letter) { return letter == '@' || letter == '#'; }, '_');
    while (!interface.insert(name).second) name += '_';
    if (name != wish)
      log::warning("Paddle can't have '{}' as the name of an input or output, so it is '{}'", wish, name);
    value->name = name;
    named.insert(value);
  };
  for (Value* input : graph.inputs()) keep(input, input->name);
  for (const auto& [index, output] : indexed(graph.outputs())) {
    keep(output, graph.output_info(index).name);
    graph.output_info(index).name = output->name;
  }
  Identifiers identifiers;
  const auto rename = [&](Value* value, std::string_view fallback) {
    if (named.contains(value)) return;
    const std::string wish = value->name;
    do {
      value->name = identifiers.take(wish, fallback);
    } while (interface.contains(value->name));
  };
  for (const Node* node : graph.all_nodes()) {
    for (Value* input : node->inputs()) {
      if (input != nullptr && input->constant && input->name.empty() && node->origin)
        input->name = node->origin->name + "_weight";
    }
  }
  for (const Graph* inner : graph.all_graphs()) {
    for (Value* constant : inner->constants()) rename(constant, "w");
  }
  for (const Graph* inner : graph.all_graphs()) {
    for (Value* input : inner->inputs()) rename(input, "state");
    for (const Node* node : inner->nodes()) {
      for (Value* output : node->outputs()) rename(output, node->op);
    }
  }
}

/// The parts of a pickled dict of NumPy arrays, in protocol 4.
namespace pickled {

std::string sized(char opcode, uint64_t size) {
  std::string bytes(1 + sizeof(size), opcode);
  store(bytes.data() + 1, 0, size);
  return bytes;
}

std::string text(std::string_view letters) { return sized('\x8d', letters.size()) + std::string(letters); }

std::string before_array(const std::string& key, DType dtype, const Ints& shape, uint64_t byte_size) {
  using namespace std::string_literals;
  std::string bytes = text(key) + "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85"s +
                      "C\x01"
                      "b\x87R(K\x01(";
  for (const int64_t size : shape) bytes += "\x8a" + sized('\x08', size);
  // Paddle keeps bfloat16 in NumPy's uint16.
  return bytes + "tcnumpy\ndtype\n" + text(dtype == DType::BFloat16 ? "uint16" : name_of(dtype)) + "\x85R\x89" +
         sized('\x8e', byte_size);
}

constexpr std::string_view kStart = "\x80\x04}";
constexpr std::string_view kAfterArray = "tbs";
constexpr std::string_view kEnd = ".";

}  // namespace pickled

/// The script of each layout, which also lists the result's files.
Path script_for(const WriteOptions& options) {
  return options.is_legacy ? "model_with_code/model.py" : "x2paddle_code.py";
}

void plan_part(const Path& file) { plan_output({file, "the Paddle model"}); }

/// Files that are written together. Each tensor is computed once, for all the places that hold it.
class Folder {
 public:
  explicit Folder(Path root) : root_(std::move(root)) {}

  void start(const Path& name, std::string_view content = "") {
    plan_part(root_ / name);
    files_.emplace_back(root_, name);
    append(content);
  }
  void append(std::string_view bytes) { files_.back().pieces.emplace_back(grow(bytes.size()), bytes); }
  void append(const Value* value) {
    if (!places_.contains(value)) order_.push_back(value);
    ++files_.back().tensors;
    places_[value].emplace_back(&files_.back(), grow(value->constant->byte_size()));
  }
  void append_record(const Value* value) {
    append(record_header(value->dtype(), value->constant->shape()));
    append(value);
  }
  /// The Python code. It is written last, with the checksums of all the other files.
  void set_script(const Path& name, std::string text) {
    script_name_ = name;
    script_ = std::move(text);
  }
  /// A file that an earlier conversion may have left, and that Paddle would take for a part of this one.
  void remove(const Path& name) { stale_.insert(root_ / name); }

  /// `earlier` are the files of the result that this one replaces.
  uint64_t write(const std::vector<Path>& earlier) {
    stale_.insert(earlier.begin(), earlier.end());
    for (const File& file : files_) stale_.erase(file.path);
    stale_.erase(root_ / script_name_);
    for (const Path& file : stale_) plan_part(file);
    check_outputs();

    uint64_t total = 0;
    for (const File& file : files_) total += file.size;
    Progress progress("Writing", total);
    // Thousands of files can't all stay open, so one that holds a single tensor is open only while that is written.
    for (File& file : files_) {
      if (file.tensors != 1) file.open();
    }
    const auto write_tensor = [&](const Value* value) {
      const auto& places = places_.at(value);
      for (const auto& [file, offset] : places) file->open();
      value->constant->stream_in_parallel([&](std::string_view piece, uint64_t at) {
        for (const auto& [file, offset] : places) file->write_at(offset + at, piece);
      });
      for (const auto& [file, offset] : places) {
        if (file->tensors == 1) file->output->close();
      }
      progress.advance(value->constant->byte_size() * places.size());
    };
    const auto small = std::ranges::stable_partition(
        order_, [](const Value* value) { return value->constant->byte_size() > kLargestParallelTensor; });
    parallel_for(1 + small.size(), [&](size_t task) {
      if (task == 0) std::for_each(order_.begin(), small.begin(), write_tensor);
      if (task > 0) write_tensor(small[static_cast<ptrdiff_t>(task) - 1]);
    });
    std::vector<OutputFile*> outputs;
    std::vector<RecordedFile> record;
    for (File& file : files_) {
      outputs.push_back(&*file.output);
      record.push_back({file.name, file.size, file.checksum});
    }
    const std::string text = with_file_record(script_, script_name_, record);
    OutputFile script(root_ / script_name_);
    script.write_at(0, text);
    outputs.push_back(&script);
    OutputFile::commit_together(root_, outputs, std::vector(stale_.begin(), stale_.end()));
    return total + text.size();
  }

 private:
  struct File {
    File(const Path& root, Path within) : name(std::move(within)), path(root / name) {}
    void open() {
      if (output) return;
      output.emplace(path).reserve(size);
      for (const auto& [offset, bytes] : pieces) write_at(offset, bytes);
    }
    void write_at(uint64_t offset, std::string_view bytes) {
      // The checksum finds a piece of this size still in the processor's cache.
      constexpr size_t kPiece = 512 << 10;
      for (size_t done = 0; done < bytes.size(); done += kPiece) {
        output->write_at(offset + done, bytes.substr(done, kPiece));
        checksum += checksum_of(bytes.substr(done, kPiece), offset + done);
      }
    }

    Path name;
    Path path;
    std::vector<std::pair<uint64_t, std::string>> pieces;
    uint64_t size = 0;
    size_t tensors = 0;
    std::atomic<uint64_t> checksum = 0;
    std::optional<OutputFile> output;
  };

  uint64_t grow(uint64_t size) { return std::exchange(files_.back().size, files_.back().size + size); }

  Path root_;
  std::deque<File> files_;
  std::vector<const Value*> order_;
  std::unordered_map<const Value*, std::vector<std::pair<File*, uint64_t>>> places_;
  std::set<Path> stale_;
  Path script_name_;
  std::string script_;
};

void add_combined(Folder& folder, const Path& name, const Values& parameters) {
  // Paddle writes no file for no parameters, and can't read an empty one.
  if (parameters.empty()) return folder.remove(name);
  folder.start(name);
  for (const Value* parameter : parameters) folder.append_record(parameter);
}

void add_current(Folder& folder, Graph& graph, const WriteOptions& options) {
  add_combined(folder, options.program + ".pdiparams", parameters_of(graph));
  folder.remove(options.program + ".pdiparams.info");
  const PythonCode code = print_layer(graph, options.class_name);
  folder.start("model.pdparams", pickled::kStart);
  for (const auto& [key, value, shape] : code.weights) {
    folder.append(pickled::before_array(key, value->dtype(), shape, value->constant->byte_size()));
    folder.append(value);
    folder.append(pickled::kAfterArray);
  }
  folder.append(pickled::kEnd);
  folder.set_script(script_for(options), code.text);
  folder.start(options.program + ".pdmodel", print_program_desc(graph));
  folder.start(options.program + ".json", print_pir(graph));
}

void add_legacy(Folder& folder, Graph& graph, const WriteOptions& options) {
  const auto add_record = [&](const Path& place, const Value* value) {
    folder.start(place / value->name);
    folder.append_record(value);
  };
  const Values parameters = parameters_of(graph);
  add_combined(folder, "inference_model/__params__", options.merges_parameters ? parameters : Values());
  for (const Value* parameter : options.merges_parameters ? Values() : parameters)
    add_record("inference_model", parameter);
  const PythonCode code = print_static_net(graph);
  for (const PythonCode::Weight& weight : code.weights) add_record("model_with_code", weight.value);
  folder.set_script(script_for(options), code.text);
  folder.start("inference_model/__model__", print_program_desc(graph));
}

}  // namespace

std::vector<Path> plan_files(const Path& path, const WriteOptions& options) {
  require(!std::filesystem::exists(path) || std::filesystem::is_directory(path),
          "{} is a file, and a Paddle model needs a folder", path.string());
  plan_part(path / script_for(options));
  if (options.is_legacy) {
    for (const char* name : {"__model__", "__params__"}) plan_part(path / "inference_model" / name);
  } else {
    plan_part(path / "model.pdparams");
    for (const char* extension : {".pdmodel", ".json", ".pdiparams", ".pdiparams.info"})
      plan_part(path / (options.program + extension));
  }
  std::vector<Path> earlier = own_recorded_files(path, script_for({.is_legacy = false}));
  std::ranges::copy(own_recorded_files(path, script_for({.is_legacy = true})), std::back_inserter(earlier));
  return earlier;
}

uint64_t write(Model& model, const Path& path, const WriteOptions& options) {
  const std::vector<Path> earlier = plan_files(path, options);
  name_values(*model.graph);
  Folder folder(path);
  (options.is_legacy ? add_legacy : add_current)(folder, *model.graph, options);
  return folder.write(earlier);
}

}  // namespace netgraft::paddle
