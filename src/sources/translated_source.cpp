#include "sources/translated_source.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "frontend/refusal.hpp"
#include "ir/edit.hpp"
#include "sources/graph_source.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

class TranslatedSource final : public GraphSource {
 public:
  TranslatedSource(Model model, const ReadRequest& request, const Framework& framework)
      : GraphSource(std::move(model), request), framework_(framework) {}

  Model lower() override {
    Graph& graph = *model_.graph;
    UserOperators user = load_user_operators(translation_.operators);
    raise_refusals(graph);
    if (!request_.freezes_state()) refuse_state(graph);
    Resizing resizing = resizing_of(stated_inputs_, input_types(graph), edits_);
    resizing.is_specialised = framework_.is_specialised;
    resizing.runs_at_any_size = framework_.runs_at_any_size;
    const auto lower_at = [&](const std::vector<Type>& inputs) {
      set_input_types(graph, inputs);
      // What the file says of the results of kept operators holds for the sizes that it states.
      if (user.keep_unsupported && Resizing{.stated = stated_inputs_, .wanted = inputs}.changes_fixed_sizes())
        forget_shapes(graph);
      return translate(user);
    };
    Model model = lower_resized(lower_at, resizing);
    model.metadata = model_.metadata;
    sign_as_producer(model);
    user.report();
    model_ = {};
    return model;
  }

  void choose_storage(Model& model) const override {
    if (framework_.choose_storage != nullptr) framework_.choose_storage(model);
  }

 private:
  void apply_edits() override {
    GraphSource::apply_edits();
    erase_dead_code(*model_.graph);
    name_dynamic_dimensions(*model_.graph);
  }

  void infer_cut_points(const Values& values) override {
    for (Value* value : values) {
      if (const auto upstream = try_translating({value})) value->type.refine(upstream->graph->outputs()[0]->type);
    }
  }

  /// A framework's operators say nothing here, so a shape that leaves doubt costs a trial translation.
  std::optional<ImageLayout> image_layout(const Value& input) const override {
    if (const auto layout = layout_of_picture(input.shape())) return layout;
    const auto trial = try_translating(model_.graph->outputs());
    if (!trial) return layout_of_input(input);
    const auto twin = std::ranges::find(trial->graph->inputs(), input.name, &Value::name);
    return layout_of_input(twin == trial->graph->inputs().end() ? input : **twin);
  }

  /// An input goes with the branch that the user has turned off.
  void settle() override {
    if (framework_.settle == nullptr) return;
    Graph& graph = *model_.graph;
    Values kept = graph.inputs();
    const Values read = kept | std::views::filter(&Value::is_used) | std::ranges::to<Values>();
    framework_.settle(graph);
    if (!edits_.pinned.empty())
      std::erase_if(kept, [&](Value* x) { return !x->is_used() && std::ranges::contains(read, x); });
    graph.retain_inputs(kept);
  }

  bool is_float32(const Value& input) const override {
    return framework_.has_only_float32 || GraphSource::is_float32(input);
  }

  Model translate(UserOperators& user) const {
    try {
      return netgraft::lower(*model_.graph, framework_.operators(), translation_.target_opset, &user);
    } catch (const UnsupportedOperators& error) {
      const std::string_view advice = framework_.advice != nullptr ? framework_.advice(error.operators) : "";
      if (advice.empty()) throw;
      throw UnsupportedOperators(fmt::format("{}\n\n  Or {}.", error.what(), advice), error.operators);
    }
  }

  /// Translates just what leads to `wanted`. That may well fail, since unsupported operators are a reason to cut.
  std::optional<Model> try_translating(const Values& wanted) const {
    Graph upstream;
    ValueMap map;
    clone_graph(*model_.graph, upstream, map);
    upstream.clear_outputs();
    for (const Value* value : wanted) upstream.add_output(map.at(value));
    erase_dead_code(upstream);
    if (framework_.settle != nullptr) framework_.settle(upstream);
    try {
      raise_refusals(upstream);
      UserOperators user = load_user_operators(translation_.operators);
      user.keep_unsupported = false;
      return netgraft::lower(upstream, framework_.operators(), kLoweringOpset, &user);
    } catch (const Error& error) {
      log::verbose("What leads to {} can't be translated yet: {}", quoted_list(names_of(wanted)), error.what());
      return std::nullopt;
    }
  }

  Framework framework_;
};

}  // namespace

std::unique_ptr<Source> translated_source(Model model, const ReadRequest& request, const Framework& framework) {
  return std::make_unique<TranslatedSource>(std::move(model), request, framework);
}

}  // namespace netgraft
