#include "driver/inspect.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/format_options.hpp"
#include "driver/pipeline.hpp"
#include "driver/registry.hpp"
#include "driver/source_options.hpp"
#include "inspect/drawing.hpp"
#include "inspect/inspection.hpp"
#include "ir/copy_model.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "support/log.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "surgery/bounds.hpp"

namespace netgraft {
namespace {

/// What takes types, which a source graph gets only by being converted.
Model analyse(const OpenSource& opened, const InspectRequest& request, Inspection& inspection) {
  const bool is_native = opened.frontend->is_native();
  Pipeline pipeline{.source = request.source, .graph = {.optimize = false}};
  if (!is_native) pipeline.graph.opset = kLoweringOpset;
  Model converted = pipeline.convert(opened).model;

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
  return converted;
}

/// Sets `converted`, unless the model can't be converted.
Inspection inspection_of(const InspectRequest& request, std::optional<Model>& converted) {
  SourceRequest source = request.source;
  source.is_for_listing = true;
  const OpenSource opened = open_source(source);
  Pipeline{.source = source, .graph = {.optimize = false}}.cut(opened);
  const Frontend& frontend = *opened.frontend;
  Inspection inspection{frontend.name, frontend.is_native() ? frontend.title : frontend.name, opened->outline()};
  if (frontend.is_compiled) return inspection;
  try {
    converted = analyse(opened, request, inspection);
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

std::vector<NodeMark> marks_for(const Inspection& inspection, const Refusals& refusals,
                                const std::vector<Caveats>& caveats) {
  using enum NodeMark::Kind;
  std::vector<NodeMark> marks;
  for (const Node* node : inspection.model.graph->all_nodes()) {
    const auto is_its = [&](const UnsupportedOperator& entry) { return entry.op == node->qualified_op(); };
    if (std::ranges::any_of(inspection.unsupported, is_its))
      marks.push_back({node->describe(), Refused, "netgraft doesn't support the operator"});
  }
  for (const Refusal& refusal : refusals)
    marks.push_back({refusal.place, refusal.is_rewritten ? Rewritten : Refused, refusal.reason});
  for (const Caveats& list : caveats) {
    for (const Refusal& node : list.nodes)
      marks.push_back({node.place, Slow, fmt::format("it is a node {}, since {}", list.title, node.reason)});
  }
  return marks;
}

void write_page(const InspectRequest& request, const Inspection& inspection, const std::optional<Model>& converted,
                std::vector<NodeMark> marks) {
  const DrawingOptions options{.title = request.source.path.string(),
                               .facts = inspection_facts(inspection),
                               .marks = std::move(marks),
                               .source = &inspection.model,
                               .counts_work = converted.has_value()};
  write_file(request.report, page_head("netgraft") + drawing_of(converted ? *converted : inspection.model, options));
  commit_outputs();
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
  table
      .option("--report", "FILE.html", "Write a web page with a drawing of the graph; it needs no other file",
              store_in(request.report))
      .role = Option::Role::Output;
  table.option("--python", "PATH", "The Python for a framework or a runtime; may be repeated (default: python3)",
               append_to(request.source.pythons));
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
  // With a forgotten name, `--report a.onnx b.onnx` would replace a model.
  const Path& page = request.report;
  if (page.extension() != ".html" && std::filesystem::is_regular_file(page))
    throw UsageError(fmt::format("--report replaces only an .html file, and '{}' is not one", page.string()));
  const auto writer = target != nullptr ? open_target(*target, request.target_options) : nullptr;
  const auto inspection = std::make_shared<Inspection>();
  Refusals refusals;
  std::vector<Caveats> caveats;
  std::optional<Model> converted;
  naming_model(request.source.path, [&] {
    *inspection = inspection_of(request, converted);
    if (writer == nullptr) return;
    writer->prepare_to_inspect(request.source.pythons);
    refusals = refusals_by(*writer, request, caveats);
  });
  if (!request.report.empty()) write_page(request, *inspection, converted, marks_for(*inspection, refusals, caveats));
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
