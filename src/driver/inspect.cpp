#include "driver/inspect.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/format_options.hpp"
#include "driver/pipeline.hpp"
#include "driver/registry.hpp"
#include "driver/source_options.hpp"
#include "inspect/inspection.hpp"
#include "ir/copy_model.hpp"
#include "support/log.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "surgery/bounds.hpp"

namespace netgraft {
namespace {

/// What takes types, which a source graph gets only by being converted.
void analyse(const OpenSource& opened, const InspectRequest& request, Inspection& inspection) {
  const bool is_native = opened.frontend->is_native();
  Pipeline pipeline{.source = request.source, .graph = {.optimize = false}};
  if (!is_native) pipeline.graph.opset = kLoweringOpset;
  const Model converted = pipeline.convert(opened).model;

  const InterfaceEdits& edits = request.source.edits;
  const bool reshaped = !edits.input_shapes.empty() || edits.batch_size || edits.input_size;
  Graph& shown = *inspection.model.graph;
  if (is_native && (request.infers || reshaped)) {
    inspection.model = copy_model(converted);
  } else if (!is_native || !edits.outputs.empty()) {
    for (size_t i = 0; i < std::min(shown.outputs().size(), converted.graph->outputs().size()); ++i) {
      const Type& type = converted.graph->outputs()[i]->type;
      shown.output_info(i).declared = type.is_known() ? type : converted.graph->output_info(i).declared;
    }
  }
  if (request.lists_unbounded) {
    Strings& names = inspection.unbounded.emplace();
    for (const Value* value : unbounded_size_tensors(*converted.graph)) names.push_back(value->name);
  }
  inspection.work = count_work(converted);
}

Inspection inspection_of(const InspectRequest& request) {
  SourceRequest source = request.source;
  source.is_for_listing = true;
  const OpenSource opened = open_source(source);
  Pipeline{.source = source, .graph = {.optimize = false}}.cut(opened);
  const Frontend& frontend = *opened.frontend;
  Inspection inspection{frontend.name, frontend.is_native() ? frontend.title : frontend.name, opened->outline()};
  try {
    analyse(opened, request, inspection);
  } catch (const UnsupportedOperators& error) {
    inspection.unsupported = error.operators;
    inspection.problem = "some operators are not supported";
  } catch (const Error& error) {
    inspection.problem = error.what();
  }
  if (!inspection.problem.empty()) log::warning("Shapes and multiply-adds are incomplete: {}", inspection.problem);
  return inspection;
}

/// What a conversion would meet, and for a file in the IR's own operators also what simplifying spares it.
Refusals refusals_by(TargetWriter& writer, const InspectRequest& request, std::vector<Caveats>& caveats) {
  Pipeline pipeline{.source = request.source, .needs = writer.needs()};
  pipeline.source.operators.keep_unsupported = true;
  Model model = pipeline.run().model;
  Refusals refusals = writer.legalize(model);
  if (refusals.empty()) caveats = writer.caveats(model);
  if (!frontend_for(request.source).is_native()) return refusals;
  pipeline.graph.optimize = false;
  for (Refusal& refusal : writer.objections(pipeline.run().model)) {
    refusal.is_rewritten = true;
    if (!std::ranges::contains(refusals, refusal.place, &Refusal::place)) refusals.push_back(refusal);
  }
  return refusals;
}

std::string refusals_text(const Refusals& refusals, const std::string& title) {
  std::string text = fmt::format("\n---- {} {} ----\n", refusals.size(), title);
  for (const Refusal& refusal : refusals)
    text +=
        fmt::format("{}: {}{}\n", refusal.place, refusal.reason, refusal.is_rewritten ? " (netgraft rewrites it)" : "");
  return printable(text);
}

Json refusals_json(const Refusals& refusals) {
  Json list = Json::array();
  for (const Refusal& refusal : refusals)
    list.push_back({{"place", refusal.place}, {"reason", refusal.reason}, {"rewritten", refusal.is_rewritten}});
  return list;
}

}  // namespace

void add_options(OptionTable& table, InspectRequest& request) {
  table.group("What to show");
  table.list("--show", "layers|attrs|weights", "Any of these; attrs goes with layers", [&](const std::string& what) {
    if (what == "layers") request.listing.layers = true;
    if (what == "attrs") request.listing.attributes = true;
    if (what == "weights") request.listing.weights = true;
  });
  table.option("--target", "FORMAT", "The nodes that this target of `convert --to` will refuse, and why",
               [&](const std::string& text) { request.target = target_named(text).name; });
  table.flag("--list-unbounded-dds", "The tensors that --set-unbounded-dds-upper-bound would cap",
             request.lists_unbounded);
  table.flag("--shape-inference,--do-shape-inference", "Inferred shapes, not only those that an ONNX file states",
             request.infers);
  table.flag("--no-onnxruntime-shape-inference", "Accepted; netgraft has one inference, its own", [] {});
  add_legalizing_options(table, request.target_options);
  add_op_library_options(table, request.source.operators);
  add_interface_options(table, request.source.edits);
  add_source_options(table, request.source);
}

Report inspect(const InspectRequest& request) {
  const Target* target = request.target.empty() ? nullptr : &target_named(request.target);
  if (target == nullptr && !request.target_options.empty())
    throw UsageError(fmt::format("{} goes with --target", request.target_options.begin()->first));
  const auto writer = target != nullptr ? open_target(*target, request.target_options) : nullptr;
  const auto inspection = std::make_shared<Inspection>();
  Refusals refusals;
  std::vector<Caveats> caveats;
  naming_model(request.source.path, [&] {
    *inspection = inspection_of(request);
    if (writer != nullptr) refusals = refusals_by(*writer, request, caveats);
  });
  const ListingOptions listing = request.listing;
  const auto text = [=] {
    std::string all = inspection_text(*inspection, listing);
    if (target != nullptr) all += refusals_text(refusals, fmt::format("Refusal(s) by {}", target->title));
    for (const Caveats& list : caveats) all += refusals_text(list.nodes, fmt::format("Node(s) {}", list.title));
    return all;
  };
  const auto json = [=] {
    Json all = inspection_json(*inspection, listing);
    if (target != nullptr) all[std::string(target->name)] = refusals_json(refusals);
    for (const Caveats& list : caveats) all[fmt::format("{}_{}", target->name, list.key)] = refusals_json(list.nodes);
    return json_text(all);
  };
  return {text, json};
}

}  // namespace netgraft
