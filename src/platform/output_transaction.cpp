#include "platform/output_transaction.hpp"

#include <algorithm>
#include <cerrno>

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/scratch.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;
using Kind = PlannedOutput::Kind;

OutputTransaction* active = nullptr;

bool is_part(const PlannedOutput& output) { return output.kind == Kind::Part || output.kind == Kind::Weights; }

bool has_kind(const std::vector<InputFile>& uses, InputFile::Kind kind) {
  return std::ranges::contains(uses, kind, &InputFile::kind);
}

/// Whether `uses` are those of a model's weights, and all by `model`, which is replaced along with them.
bool are_weights_of(const std::vector<InputFile>& uses, const Path& model) {
  const Path place = Destination(model).place;
  return std::ranges::all_of(uses, [&](const InputFile& use) {
    return use.kind == InputFile::Kind::OnnxWeights && !use.model.empty() && resolved(use.model) == place;
  });
}

}  // namespace

OutputTransaction::OutputTransaction() : outer_(std::exchange(active, this)), earlier_scratch_(scratch_folders()) {}

OutputTransaction::~OutputTransaction() { active = outer_; }

OutputTransaction& OutputTransaction::current() {
  ensure(active != nullptr, "there is no output transaction");
  return *active;
}

OutputTransaction* OutputTransaction::covering(const Path& path) {
  if (active == nullptr) return nullptr;
  for (const Path& folder : scratch_folders()) {
    if (std::ranges::contains(active->earlier_scratch_, folder)) continue;
    if (path.native().contains(folder.filename().native())) return nullptr;
  }
  return active;
}

void OutputTransaction::add_input(const InputFile& input) {
  std::error_code ignored;
  // Weights that are missing may come back, and the result still names them.
  if (input.kind != InputFile::Kind::OnnxWeights && !fs::is_regular_file(input.path, ignored)) return;
  const std::scoped_lock lock(mutex_);
  std::vector<InputFile>& uses = inputs_[identity_of(input.path)];
  if (!std::ranges::contains(uses, input)) uses.push_back(input);
}

std::vector<InputFile> OutputTransaction::inputs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<InputFile> all;
  for (const auto& [identity, uses] : inputs_) {
    for (const auto& [path, kind, model] : uses)
      all.push_back({fs::absolute(path), kind, model.empty() ? model : fs::absolute(model)});
  }
  return all;
}

bool OutputTransaction::is_input(const Path& path) const {
  const std::scoped_lock lock(mutex_);
  return inputs_.contains(identity_of(path));
}

void OutputTransaction::sweep(const Path& folder) {
  if (swept_.insert(folder).second) remove_abandoned_scratch(folder);
}

OutputTransaction::Entry& OutputTransaction::entry_for(const PlannedOutput& output, const Destination& destination) {
  const auto [found, is_new] = outputs_.try_emplace(destination.place, output, destination);
  if (!is_new) return found->second;
  sweep(destination.scratch_parent());
  if (!destination.is_stream) sweep(resolved(output.path.parent_path()));
  if (output.kind == Kind::Result && !destination.is_stream) sweep(destination.place);
  return found->second;
}

void OutputTransaction::add_output(const PlannedOutput& output) {
  const std::scoped_lock lock(mutex_);
  const Destination destination(output.path);
  const Entry& entry = entry_for(output, destination);
  std::error_code ignored;
  // A terminal or /dev/null takes any number.
  if (entry.output.purpose != output.purpose && !fs::is_character_file(output.path, ignored)) {
    throw UsageError(fmt::format("{} and {} would both be written to {}; give each a path of its own",
                                 entry.output.purpose, output.purpose, output.path.string()));
  }
  // Whether these replace an ONNX model in place shows only once that is read.
  if (output.kind != Kind::Result && output.kind != Kind::Weights) require_no_input(entry);
}

void OutputTransaction::add_owned(const Path& path) {
  const std::scoped_lock lock(mutex_);
  owned_.insert(Destination(path).place);
}

bool OutputTransaction::is_owned(const Path& path) const {
  const std::scoped_lock lock(mutex_);
  return owned_.contains(Destination(path).place);
}

void OutputTransaction::expect_onnx(const Path& path) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = outputs_.find(Destination(path).place); found != outputs_.end()) found->second.is_onnx = true;
}

void OutputTransaction::require_no_input(const Entry& entry) const {
  const PlannedOutput& output = entry.output;
  const auto found = inputs_.find(identity_of(entry.destination.place));
  if (found == inputs_.end()) return;
  const std::vector<InputFile>& uses = found->second;
  if (output.kind == Kind::Weights && are_weights_of(uses, output.model)) return;
  require(!has_kind(uses, InputFile::Kind::OnnxWeights),
          "{} holds the weights of the model that was read; choose another path for {}", output.path.string(),
          output.purpose);
  const bool may_be_onnx = entry.is_onnx || !entry.is_being_written;
  if (output.kind == Kind::Result && may_be_onnx && !entry.destination.is_stream &&
      has_kind(uses, InputFile::Kind::OnnxModel) && !has_kind(uses, InputFile::Kind::Option))
    return;
  const Path& read_as = uses.front().path;
  fail("{}{} is an input, and {} would replace it; choose another path for that", output.path.string(),
       read_as == output.path ? "" : fmt::format(", which is {},", read_as.string()), output.purpose);
}

void OutputTransaction::require_owned(const Entry& entry) const {
  const PlannedOutput& output = entry.output;
  std::error_code ignored;
  if (overwrites_) return;
  const bool is_written = output.kind != Kind::Cache || entry.is_being_written;
  require(!is_written || !entry.destination.is_protected(),
          "{} is read-only; choose another path for {}, or allow writing", output.path.string(), output.purpose);
  if (!is_part(output) || owned_.contains(entry.destination.place)) return;
  require(!fs::exists(fs::symlink_status(output.path, ignored)),
          "{} is in the way of {}: it is not the unchanged file of an earlier result at that path, or another model "
          "uses it. Move it, choose another path, or pass --overwrite to lose it",
          output.path.string(), output.purpose);
}

void OutputTransaction::check() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [place, entry] : outputs_) {
    if (entry.output.kind != Kind::Cache || entry.is_being_written) require_no_input(entry);
  }
  for (const auto& [place, entry] : outputs_) require_owned(entry);
}

void OutputTransaction::admit(const Destination& destination) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entry_for({destination.name, "a file that netgraft writes"}, destination);
  entry.is_being_written = true;
  require_no_input(entry);
  require_owned(entry);
}

std::vector<StagedResult>::iterator OutputTransaction::staged(const Path& output) {
  const auto by_name = std::ranges::find_if(
      staged_, [&](const StagedResult& result) { return result.files.back().destination.name == output; });
  if (by_name != staged_.end()) return by_name;
  return std::ranges::find_if(
      staged_, [&](const StagedResult& result) { return result.files.size() > 1 && result.root == output; });
}

void OutputTransaction::stage(StagedResult result) {
  const std::scoped_lock lock(mutex_);
  // A second attempt takes the place of the first.
  const auto earlier = staged(result.files.back().destination.name);
  if (earlier != staged_.end()) staged_.erase(earlier);
  staged_.push_back(std::move(result));
}

Path OutputTransaction::preview(const Path& output) {
  const std::scoped_lock lock(mutex_);
  const auto result = staged(output);
  if (result == staged_.end()) return output;
  return result->root == output ? result->lay_out() : result->lay_out() / output.filename();
}

std::optional<Path> OutputTransaction::put_aside(const Path& output) {
  const std::scoped_lock lock(mutex_);
  const auto result = staged(output);
  if (result == staged_.end() || !result->replaces_anything()) return std::nullopt;
  const auto is_planned = [&](const Path& name) { return outputs_.contains(Destination(name).place); };
  Path place = result->put_aside(output, is_planned);
  staged_.erase(result);
  return place;
}

void OutputTransaction::commit() {
  const std::scoped_lock lock(mutex_);
  if (staged_.empty()) return;
  require_unchanged_sources();
  check();
  bool replaces_source = false;
  for (const StagedResult& result : staged_) {
    for (const StagedFile& file : result.files) {
      // Another output may have needed a folder of this name.
      if (fs::is_directory(file.destination.place)) file.destination.fail_with(EISDIR);
      replaces_source = replaces_source || is_input(file.destination.place);
    }
  }
  for (const StagedResult& result : std::exchange(staged_, {})) {
    result.put_in_place(replaces_source);
    for (const StagedFile& file : result.files) outputs_.erase(file.destination.place);
  }
}

void plan_output(const PlannedOutput& output) {
  if (OutputTransaction* transaction = OutputTransaction::covering(output.path)) transaction->add_output(output);
}

void check_outputs() {
  if (active != nullptr) active->check();
}

void commit_outputs() {
  if (active != nullptr) active->commit();
}

Path preview_of(const Path& output) { return active != nullptr ? active->preview(output) : output; }

}  // namespace netgraft
