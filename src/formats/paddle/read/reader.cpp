// Finds a model's files, whichever generation of Paddle laid them out.
#include <algorithm>
#include <array>

#include "builder/stand_ins.hpp"
#include "formats/paddle/read/paddle.hpp"
#include "formats/paddle/read/parameters.hpp"
#include "frontend/companions.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHowToExport =
    "Export the model with paddle.jit.save or paddle.static.save_inference_model, and convert the result";

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool holds(const Path& path, bool (*judge)(std::string_view)) {
  const Peeking peeking;
  return is_file(path) && judge(FileRange::open(path).read().view);
}

bool is_program(std::string_view content) { return is_program_desc(content) || is_pir(content); }

/// A pickle doesn't say whose it is, and a parameter record starts with nothing but zeros.
bool is_named_as_weights(const Path& path) {
  return path.extension() == ".pdparams" || path.extension() == ".pdiparams" || path.filename() == "__params__";
}

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

/// A model that is there in both formats counts once.
std::vector<Path> programs_in(const Path& folder) {
  std::vector<Path> programs;
  for (const Path& file : files_in(folder)) {
    const bool is_candidate = file.extension() == ".pdmodel" || file.extension() == ".json" ||
                              file.filename() == "__model__" || file.filename() == "model";
    const bool is_twin = !programs.empty() && programs.back().stem() == file.stem();
    if (is_candidate && !is_twin && holds(file, is_program)) programs.push_back(file);
  }
  return programs;
}

/// As netgraft and X2Paddle write it, with the program a level below the code and its state_dict.
bool is_converted_folder(const Path& folder) {
  return programs_in(folder).empty() && !programs_in(folder / "inference_model").empty();
}

Path program_in(const Path& folder) {
  if (is_converted_folder(folder)) {
    const Path inner = folder / "inference_model";
    if (is_file(folder / "model.pdparams"))
      log::info("The model and its weights come from {}, and not from model.pdparams", inner.string());
    note_model_folder(inner);
    return program_in(inner);
  }
  const std::vector<Path> programs = programs_in(folder);
  Strings names;
  for (const Path& program : programs) names.push_back(program.filename());
  require(programs.size() < 2, "it holds several programs, {}; name one of them", quoted_list(names));
  if (programs.size() == 1) return programs[0];
  const std::vector<Path> files = files_in(folder);
  const auto weights = std::ranges::find_if(files, is_named_as_weights);
  require(weights != files.end(), "it holds no Paddle program: no __model__, .pdmodel or .json");
  fail("{} holds weights but no graph. {}", weights->filename().string(), kHowToExport);
}

Program parse_program(const Path& file, const Strings& slotted_operators) {
  const Bytes content = FileRange::open(file).read();
  const bool is_json = trimmed(content.view.substr(0, 16)).starts_with('{') && !is_program_desc(content.view);
  return is_json ? parse_pir(content.view) : parse_program_desc(content.view, slotted_operators);
}

Path find_program(const Path& path) {
  if (fs::is_directory(path)) return program_in(path);
  if (!fs::exists(path)) return program_at_prefix(path).value_or(path);
  if (!is_named_as_weights(path) || holds(path, is_program)) return path;
  const auto program = program_at_prefix(path.filename() == "__params__" ? folder_of(path) / "__model__"
                                                                         : Path(path).replace_extension());
  if (path.extension() == ".pdparams") {
    require(program.has_value(), "it holds weights but no graph. {}", kHowToExport);
    fail("it holds weights but no graph; convert {} instead", program->string());
  }
  const auto check = [&](const Path& file) { read_combined(parse_program(file, {}), path); };
  const auto found =
      program
          ? program
          : find_companion(
                path,
                {{".pdmodel", ".json"}, "graph", "convert the right one, with this file as --weights", check, check});
  require(found.has_value(), "it holds weights but no graph. {}", kHowToExport);
  return *found;
}

std::optional<Path> combined_file_of(const Path& program) {
  const Path folder = folder_of(program);
  for (const Path& file : {Path(program).replace_extension(".pdiparams"), folder / "__params__",
                           folder / "__variables__", folder / "params"}) {
    if (is_file(file)) return file;
  }
  return std::nullopt;
}

/// Adds those that are missing.
Parameters with_stand_ins(Parameters parameters, const Program& program, Model& model) {
  if (parameters.size() == program.parameters.size()) return parameters;
  for (const std::string& name : program.parameters) {
    if (parameters.contains(name)) continue;
    const Type type = program.type_of(name);
    require(type.is_known() && type.fixed_shape(), "the program doesn't state the type and shape of '{}'", name);
    parameters[name] = stand_in(name, type.dtype, *type.fixed_shape());
  }
  mark_random_weights(model);
  return parameters;
}

Parameters read_parameters(const Program& program, const Path& file, const ReadRequest& request, Model& model) {
  const auto read_from = [&](const Path& place) {
    request.note_file("parameters", place);
    if (!fs::is_directory(place)) return read_combined(program, place);
    return with_stand_ins(read_separate(program, place, file, request.makes_up_weights()), program, model);
  };
  if (!request.weights().empty()) return read_from(request.weights());
  if (program.parameters.empty()) return {};
  if (is_named_as_weights(request.path) && request.path != file && is_file(request.path))
    return read_from(request.path);
  if (const auto combined = combined_file_of(file)) return read_from(*combined);
  if (has_separate_files(program, folder_of(file), file)) return read_from(folder_of(file));
  if (request.makes_up_weights()) return with_stand_ins({}, program, model);
  const auto check = [&](const Path& other) { read_combined(program, other); };
  if (const auto found =
          find_companion(file, {{".pdiparams"}, "weights", "name the right one with --weights", check, check}))
    return read_from(*found);
  const Path checkpoint = Path(file).replace_extension(".pdparams");
  require(!is_file(checkpoint), "{} is a checkpoint from training, not a program's parameter file. {}",
          checkpoint.filename().string(), kHowToExport);
  fail(
      "its parameters, such as '{}', are missing: there is no {} beside it. Name the file with --weights, or pass "
      "--random-weights for a model that is only good for timing",
      *program.parameters.begin(),
      file.has_extension() ? Path(file).replace_extension(".pdiparams").filename().string() : "__params__");
}

bool reads_sequences(const Node* node) {
  constexpr auto kOnSequences = std::to_array<std::string_view>(
      {"gru", "lstm", "sequence_conv", "sequence_pool", "sequence_reverse", "sequence_softmax"});
  return std::ranges::contains(kOnSequences, node->op) || (node->op == "crf_decoding" && node->input(3) == nullptr);
}

}  // namespace

std::optional<Path> program_at_prefix(const Path& prefix) {
  for (const char* suffix : {".json", ".pdmodel", ""}) {
    if (Path file = prefix.string() + suffix; holds(file, is_program)) return file;
  }
  return std::nullopt;
}

bool recognizes(const Path& path) {
  if (!fs::is_directory(path)) return is_named_as_weights(path) || holds(path, is_program);
  return !programs_in(path).empty() || is_converted_folder(path) ||
         std::ranges::any_of(files_in(path), is_named_as_weights);
}

Model read(const ReadRequest& request) {
  const Path file = find_program(request.path);
  request.note_file("program", file);
  const Program program = parse_program(file, request.slotted_operators);
  require(!program.main.results.empty() || !request.outputs.empty(),
          "the program has no outputs, as when it was saved for training. {}, or name the outputs with --outputs",
          kHowToExport);
  Model model;
  model.graph->name = file.stem();
  build_graph(program, read_parameters(program, file, request, model), *model.graph);
  if (std::ranges::any_of(model.graph->all_nodes(), reads_sequences))
    log::info("ONNX has no LoD, so the result takes one sequence at a time: all rows of an input are its steps");
  return model;
}

}  // namespace netgraft::paddle
