#include "driver/files.hpp"

#include <algorithm>

#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "platform/scratch.hpp"
#include "workers/inputs/file_matching.hpp"
#include "workers/repro.hpp"

namespace netgraft {
namespace {

using Role = Option::Role;

bool is_written(const OptionTable::Row& row) {
  const Role role = row.option.role;
  return !row.given.empty() &&
         (role == Role::Result || role == Role::Output || role == Role::Cache || role == Role::Repro);
}

void note_samples(const Path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (is_data_file(entry)) note_input({entry, InputFile::Kind::Option});
  }
}

void plan_input(const OptionTable& table, const Option& option, const Path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) return option.role == Role::Samples ? note_samples(path) : note_model_folder(path);
  const OptionTable::Row* writer = option.updated_by.empty() ? nullptr : table.find(option.updated_by);
  if (writer != nullptr && is_written(*writer) && identity_of(writer->given.back()) == identity_of(path)) return;
  note_input({path, option.role == Role::Model ? InputFile::Kind::Other : InputFile::Kind::Option});
}

void plan_written_file(const Option& option, const Path& path) {
  using Kind = PlannedOutput::Kind;
  if (option.role == Role::Repro) {
    plan_repro(path);
  } else if (option.role == Role::Result) {
    plan_output({path, "the result", Kind::Result});
  } else {
    plan_output({path, option.name(), option.role == Role::Cache ? Kind::Cache : Kind::Named});
  }
}

}  // namespace

void note_named_inputs(const OptionTable& options) {
  for (const OptionTable::Row& row : options.rows()) {
    if (!row.option.names_a_path() || is_written(row)) continue;
    for (const std::string& value : row.given) {
      plan_input(options, row.option, value);
      // A script, or a model that is one, may be followed by the name of its function.
      if (row.option.value_name.contains(":FUNCTION") || value.contains(".py:"))
        plan_input(options, row.option, value.substr(0, value.rfind(':')));
    }
  }
}

void plan_named_files(const OptionTable& options) {
  remove_abandoned_scratch(temporary_folder());
  // Listing a folder of samples is wasted on a command that writes nothing.
  if (std::ranges::none_of(options.rows(), is_written)) return;
  note_named_inputs(options);
  // The last value of a flag is the one that counts.
  for (const OptionTable::Row& row : options.rows()) {
    if (is_written(row)) plan_written_file(row.option, row.given.back());
  }
}

void add_output_option(OptionTable& table, std::string help, OptionHandler take) {
  table.required("-o,--output", "FILE", std::move(help), std::move(take)).role = Role::Result;
  add_overwrite_option(table);
}

void add_overwrite_option(OptionTable& table) {
  table.flag("--overwrite", "Replace files that weren't named and that no earlier result owns; never an input",
             [] { OutputTransaction::current().allow_overwriting(); });
}

}  // namespace netgraft
