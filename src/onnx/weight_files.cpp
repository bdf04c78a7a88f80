#include "onnx/weight_files.hpp"

#include <algorithm>

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;

void add_files_named_by(const Path& model, std::set<Path>& files) {
  std::error_code ignored;
  if (!fs::is_regular_file(model, ignored)) return;
  const Peeking peeking;
  try {
    read_onnx(model, {.ignore_external_data = true, .on_data_file = [&](const Path& file) { files.insert(file); }});
  } catch (const Error& error) {
    log::verbose("{} is no ONNX model: {}", model.string(), error.what());
  }
}

bool leads_to_another_folder(const Destination& model) {
  return model.place.parent_path() != resolved(model.name.parent_path());
}

}  // namespace

WeightFiles::WeightFiles(const Path& model, const OnnxWriteOptions& options)
    : model_(model),
      // A link may later be turned to another model, which must not take over these weights.
      default_name_((leads_to_another_folder(model_) ? model : model_.place).filename().string() + ".data"),
      name_(options.external_data.value_or("")),
      one_file_per_tensor_(options.one_file_per_tensor) {
  const Path relative = Path(name_.empty() ? default_name_ : name_).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == ".." || relative == model.filename() || relative == "." ||
      !relative.has_filename())
    throw UsageError(fmt::format("external data must be a file of its own in the model's folder, not '{}'", name_));
  name_ = relative;
}

std::string WeightFiles::location(size_t index) const {
  return one_file_per_tensor_ ? fmt::format("{}.{}", name_, index) : name_;
}

Path WeightFiles::plan(size_t index) {
  require(!model_.is_stream, "{} is a device or a pipe, so the weights can't go to a file beside it; name a file",
          model_.name.string());
  Path file = model_.name.parent_path() / location(index);
  require(!leads_to_another_folder(model_) || Destination(file).place.parent_path() == model_.place.parent_path(),
          "{} is a link into another folder, and the weights can't lie beside both; write to {} itself",
          model_.name.string(), model_.place.string());
  require(!fs::is_symlink(file) || resolved(Destination(file).place.parent_path()) == model_.place.parent_path(),
          "{} is a link into another folder, where no runtime looks for the model's weights; remove the link",
          file.string());
  planned_.insert(file);
  OutputTransaction* transaction = OutputTransaction::covering(file);
  if (transaction == nullptr) return file;
  transaction->add_output({file, "the external data", PlannedOutput::Kind::Weights, model_.name});
  std::error_code ignored;
  if (!fs::is_symlink(file, ignored) && !fs::exists(file, ignored)) return file;
  if (!transaction->is_owned(file) && is_used_by_model_before(file) && !is_used_by_neighbour(file))
    transaction->add_owned(file);
  return file;
}

std::vector<Path> WeightFiles::stale() {
  const OutputTransaction* transaction = OutputTransaction::covering(model_.name);
  // What lies beside a source was not written by an earlier conversion.
  if (transaction == nullptr || model_.is_stream || transaction->is_input(model_.place)) return {};
  std::vector<Path> files;
  const auto add_if_stale = [&](const std::string& name) {
    const Path file = model_.name.parent_path() / name;
    std::error_code ignored;
    if (!fs::is_regular_file(fs::symlink_status(file, ignored))) return false;
    if (!planned_.contains(file) && !transaction->is_input(file) && is_used_by_model_before(file) &&
        !is_used_by_neighbour(file))
      files.push_back(file);
    return true;
  };
  add_if_stale(default_name_);
  for (size_t index = 0; add_if_stale(fmt::format("{}.{}", default_name_, index));) ++index;
  return files;
}

bool WeightFiles::is_used_by_model_before(const Path& file) {
  if (!of_model_before_) add_files_named_by(model_.name, of_model_before_.emplace());
  return of_model_before_->contains(resolved(file));
}

/// An encoder and a decoder may share one file, and so do a model and its copy.
bool WeightFiles::is_used_by_neighbour(const Path& file) {
  if (!of_neighbours_) {
    of_neighbours_.emplace();
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(resolved(model_.name.parent_path()), ignored)) {
      if (lowercase(entry.path().extension().string()) == ".onnx" && resolved(entry) != model_.place)
        add_files_named_by(entry, *of_neighbours_);
    }
  }
  return of_neighbours_->contains(resolved(file));
}

void plan_weight_files(const Path& path, const OnnxWriteOptions& options) {
  if (options.external_data) WeightFiles(path, options).plan(0);
}

}  // namespace netgraft
