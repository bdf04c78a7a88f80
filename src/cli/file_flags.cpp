#include "cli/file_flags.hpp"

#include <algorithm>
#include <array>

#include "check/file_matching.hpp"
#include "check/repro.hpp"
#include "cli/command.hpp"
#include "support/error.hpp"
#include "support/output_transaction.hpp"
#include "support/scratch.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

namespace fs = std::filesystem;
using Kind = PlannedOutput::Kind;

struct OutputFlag {
  std::string_view name;
  Kind kind;
};

constexpr auto kOutputFlags = std::to_array<OutputFlag>({
    {"--output", Kind::Result},
    {"--onnx", Kind::Result},
    {"--save_file", Kind::Result},
    {"--save_dir", Kind::Result},
    {"--log-file", Kind::Named},
    {"--report", Kind::Named},
    {"--save-inputs", Kind::Named},
    {"--save-outputs", Kind::Named},
    {"--save-repro", Kind::Part},
    {"--calibration-cache", Kind::Cache},
    {"--save-timing-cache", Kind::Cache},
});

/// The models that an ONNX result may replace, besides the positional ones.
constexpr auto kModelFlags = std::to_array<std::string_view>({"--model", "--graphdef"});

std::vector<std::pair<std::string, Path>> noted_inputs;
/// The last value of a flag is the one that counts.
std::map<const OutputFlag*, Path> noted_outputs;

void note_data_folder(const Path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (is_data_file(entry)) note_input({entry, InputFile::Kind::Option});
  }
}

bool is_saved_timing_cache(const Path& path) {
  return std::ranges::any_of(noted_outputs, [&](const auto& output) {
    return output.first->name == "--save-timing-cache" && identity_of(output.second) == identity_of(path);
  });
}

void plan_input(const std::string& flag, const Path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    return flag == "--load-inputs" ? note_data_folder(path) : note_model_folder(path);
  // Saving adds to the timings that are there.
  if (flag == "--load-timing-cache" && is_saved_timing_cache(path)) return;
  const bool is_model = !flag.starts_with('-') || std::ranges::contains(kModelFlags, flag);
  note_input({path, is_model ? InputFile::Kind::Other : InputFile::Kind::Option});
}

}  // namespace

bool names_a_path(const std::string& value_name) {
  constexpr auto kWords = std::to_array<std::string_view>({"FILE", "FOLDER", "PATH", "MODEL", "LIBRARY"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return value_name.starts_with(word); });
}

void note_path(const std::string& flag, const std::string& value_name, const std::string& value) {
  if (value.empty()) throw UsageError("the path is empty");
  const auto* output = std::ranges::find(kOutputFlags, flag, &OutputFlag::name);
  if (output != kOutputFlags.end()) {
    noted_outputs[output] = value;
    return;
  }
  noted_inputs.emplace_back(flag, value);
  // A script, or a model that is one, may be followed by the name of its function.
  const bool may_name_function = value_name.contains(":FUNCTION") || value.contains(".py:");
  if (may_name_function) noted_inputs.emplace_back(flag, value.substr(0, value.rfind(':')));
}

void plan_noted_paths() {
  remove_abandoned_scratch(temporary_folder());
  // Listing a folder of samples is wasted on a command that writes nothing.
  if (noted_outputs.empty()) noted_inputs.clear();
  for (const auto& [flag, path] : std::exchange(noted_inputs, {})) plan_input(flag, path);
  for (const auto& [flag, path] : std::exchange(noted_outputs, {})) {
    if (flag->name == "--save-repro") {
      plan_repro(path);
      continue;
    }
    plan_output({path, flag->kind == Kind::Result ? "the result" : std::string(flag->name), flag->kind});
    if (flag->name != "--log-file") reserve_standard_output_for(path);
  }
}

void add_overwrite_flag(Command& command) {
  command.flag("--overwrite", "Replace files that weren't named and that no earlier result owns; never an input",
               [] { OutputTransaction::current().allow_overwriting(); });
}

}  // namespace netgraft::cli
