#include "driver/edit.hpp"

#include <nlohmann/json.hpp>
#include <thread>

#include "analysis/infer.hpp"
#include "driver/format_options.hpp"
#include "driver/open.hpp"
#include "driver/registry.hpp"
#include "inspect/model_json.hpp"
#include "onnx/io.hpp"
#include "onnx/schema.hpp"
#include "passes/precision.hpp"
#include "platform/output_transaction.hpp"
#include "support/encoding.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/pruning.hpp"
#include "surgery/weights.hpp"
#include "workers/probe.hpp"

namespace netgraft {
namespace {

void report_weights(std::string_view done, size_t count, std::string_view advice) {
  if (count > 0) return log::info("{} {} weight tensor(s)", done, count);
  log::warning("{} no weights; {}", done, advice);
}

constexpr std::string_view kFoldFirst = "if they are in Constant nodes, first run `surgeon sanitize --fold-constants`";

Strings lines_of(const Path& path) {
  if (path.empty()) return {};
  const Bytes content = in_context([&] { return path.string(); }, [&] { return FileRange::open(path).read(); });
  const std::string_view text = without_byte_order_mark(content.view);
  require(!text.contains('\0'), "{}: it is not UTF-8 text; save it as that", path.string());
  Strings lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!trimmed(line).empty()) lines.emplace_back(trimmed(line));
  }
  return lines;
}

void make_half(Model& model) {
  infer_model(model);
  reduce_precision(model);
}

class Editor {
 public:
  explicit Editor(const EditRequest& request)
      : request_(request), writer_(open_target(native_target(), request.write_options)) {}

  Report run() {
    writer_->prepare(request_.output, {});
    const std::jthread warm_up(load_schemas);
    model_ = read_and_describe(request_.input);
    // What these add or fold is converted too.
    const bool converts_last = std::holds_alternative<Merging>(request_.edit) ||
                               std::holds_alternative<Sanitizing>(request_.edit) ||
                               std::holds_alternative<Reconstruction>(request_.edit);
    uint64_t bytes = 0;
    naming_model(request_.input, [&] {
      if (request_.makes_half && !converts_last) make_half(model_);
      std::visit([this](const auto& edit) { apply(edit); }, request_.edit);
      if (request_.makes_half && converts_last) make_half(model_);
      if (request_.infers) try_to_infer_shapes(model_);
      bytes = save();
      commit_outputs();
    });
    describe("New Model", model_);
    const Json json{
        {"output", request_.output.string()}, {"bytes", bytes}, {"before", originals_}, {"after", model_json(model_)}};
    return report_of(text_, json_text(json));
  }

 private:
  void apply(const Extraction& edit) { extract(model_, edit, probe()); }
  void apply(const Insertion& edit) { insert_node(model_, edit); }
  void apply(const Removal& edit) { log::info("Removed {} node(s)", remove_nodes(model_, edit)); }
  void apply(const Merging& edit) { merge_into(model_, read_and_describe(edit.second), edit); }
  void apply(const Sanitizing& edit) { sanitize(model_, edit, probe()); }
  void apply(const Pruning& /*edit*/) { report_weights("Pruned", prune_weights(model_), kFoldFirst); }
  void apply(const Stripping& edit) {
    report_weights("Stripped", strip_weights(model_, lines_of(edit.exclude_list)), kFoldFirst);
  }

  void apply(const Reconstruction& edit) {
    constexpr std::string_view kAdvice = "none is marked as stripped";
    if (edit.donor.empty()) return report_weights("Made up", invent_weights(model_), kAdvice);
    const Model donor = read(edit.donor);
    const size_t count = in_context([&] { return "--weights-from " + edit.donor.string(); },
                                    [&] { return restore_weights(model_, donor); });
    report_weights("Restored", count, kAdvice);
  }

  Model read(const Path& path) const {
    SourceRequest source{.path = path, .options = request_.read_options};
    // The folder on the command line is MODEL's.
    if (path != request_.input) source.options.erase("--external-data-dir");
    Model model;
    naming_model(path, [&] {
      const OpenSource opened = open_source(source);
      require(opened.frontend->is_native(),
              "this is a {} model, and surgeon edits only ONNX; run `netgraft convert` first", opened.frontend->name);
      model = std::move(opened->interface());
    });
    return model;
  }

  Model read_and_describe(const Path& path) {
    Model model = read(path);
    if (request_.infers) try_to_infer_shapes(model);
    describe("Original Model", model);
    originals_.push_back(model_json(model));
    return model;
  }

  void describe(std::string_view title, const Model& model) {
    if (log::enabled(log::Level::Info)) text_ += fmt::format("{}:\n{}\n\n", title, listing(model));
  }

  Probe probe() const {
    return [this](const Model& model, const Strings& names) {
      return probe_types(model, names, request_.data, Destination(request_.output).scratch_parent());
    };
  }

  /// Real files often state shapes that an earlier edit has made wrong. That is no reason to refuse them.
  uint64_t save() {
    const auto write = [&] { return writer_->write(model_, request_.output, native_frontend().name); };
    try {
      return write();
    } catch (const Error& first_error) {
      try {
        infer_shapes_afresh(model_);
        validate_onnx(model_);
      } catch (const Error&) {
        throw first_error;
      }
      const uint64_t bytes = write();
      log::warning("The stored shapes contradicted the graph, so they were inferred again");
      return bytes;
    }
  }

  const EditRequest& request_;
  std::unique_ptr<TargetWriter> writer_;
  Model model_;
  std::string text_;
  Json originals_ = Json::array();
};

}  // namespace

Report edit(const EditRequest& request) { return Editor(request).run(); }

}  // namespace netgraft
