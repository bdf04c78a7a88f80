#include <algorithm>

#include "analysis/infer.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "onnx/extras.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/edits.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {
namespace {

/// A tensor that is to be an input.
struct Cut {
  Value* value;
  std::string name;
  Type type;
};

Type type_of(const TensorSpec& spec) { return {spec.dtype.value_or(DType::Undefined), spec.shape}; }
bool is_complete(const Type& type) { return type.is_known() && (type.shape || !type.is_tensor()); }

/// Takes whole fields, so that a size which the user left open stays open.
void complete(Type& type, const Type& known) {
  if (!type.is_known()) type.dtype = known.dtype;
  if (!type.shape) type.shape = known.shape;
  type.kind = known.kind;
}

/// Whether all that was true of `known` still is.
bool is_special_case(const Type& type, const Type& known) {
  const auto fits = [](Dim size, Dim wider) { return size == wider || (size.is_constant() && !wider.is_constant()); };
  return (!known.is_known() || type.dtype == known.dtype) &&
         (!known.shape || !type.shape || std::ranges::equal(*type.shape, *known.shape, fits));
}

std::string info_extras_of(const Value& value) {
  for (const Use& use : value.uses()) {
    if (!value.is_input() && use.user->is_return() && &use.user->graph() == &value.graph()) {
      return value.graph().output_info(use.index).extras;
    }
  }
  return value.extras;
}

class Extractor {
 public:
  Extractor(Model& model, const Extraction& request, const Probe& probe)
      : model_(model), original_(copy_model(model)), request_(request), probe_(probe) {}

  void run() {
    std::vector<Cut> cuts = find_cuts();
    Strings output_names;
    const TensorNames names(graph());
    // A misspelt name should fail before the model is run.
    for (const TensorSpec& spec : request_.outputs) names.find(output_names.emplace_back(spec.name));
    complete_inputs(cuts);
    const bool retyped = std::ranges::any_of(cuts, [](const Cut& cut) { return cut.type != cut.value->type; });
    const bool contradicts =
        std::ranges::any_of(cuts, [](const Cut& cut) { return !is_special_case(cut.type, cut.value->type); });

    Resizing resizing{.kept = request_.kept};
    for (const Cut& cut : cuts) resizing.stated.push_back(cut.value->type);
    Strings extras;
    for (const Cut& cut : cuts) extras.push_back(info_extras_of(*cut.value));
    if (!output_names.empty()) choose_outputs(graph(), output_names);
    cut_at(cuts, extras);

    if (contradicts) {
      resizing.wanted = input_types(graph());
      in_context([] { return "with these inputs"; }, [&] { resize_onnx(model_, resizing); });
      publish_output_types(graph());
    } else if (retyped || !std::ranges::all_of(output_types(), is_complete)) {
      try_to_infer_shapes(model_);
    }
    complete_outputs();
  }

 private:
  /// New input sizes replace it.
  Graph& graph() const { return *model_.graph; }

  std::vector<Cut> find_cuts() const {
    const TensorNames names(graph());
    std::vector<Cut> cuts;
    for (const TensorSpec& spec : request_.inputs) {
      Value* value = names.find(spec.name);
      require(!std::ranges::contains(cuts, value, &Cut::value), "the input '{}' is named twice", spec.name);
      cuts.push_back({.value = value, .name = value->name, .type = type_of(spec)});
    }
    if (!cuts.empty()) return cuts;
    for (Value* input : required_inputs(graph())) cuts.push_back({.value = input, .name = input->name});
    return cuts;
  }

  std::vector<Type> measure(const Strings& names) const {
    if (names.empty()) return {};
    if (!request_.force_probe) {
      log::warning(
          "The model is run to find the type or shape of {}, so dynamic sizes may become fixed. "
          "To avoid that, replace `auto` with what they are",
          quoted_list(names));
    }
    return in_context([&] { return fmt::format("the run to find the type or shape of {} failed", quoted_list(names)); },
                      [&] { return probe_(original_, names); });
  }

  void complete_inputs(std::vector<Cut>& cuts) {
    const auto is_open = [](const Cut& cut) { return !is_complete(cut.type); };
    // Only the old shape tells whether a given one makes those that are stored further on wrong.
    const auto is_unchecked = [](const Cut& cut) { return !cut.value->has_rank(); };
    const auto take_known = [&] {
      for (Cut& cut : cuts) complete(cut.type, cut.value->type);
    };
    if (!request_.force_probe) {
      take_known();
      // The model's own inputs may stay as vague as they are.
      if (request_.inputs.empty() || (std::ranges::none_of(cuts, is_open) && std::ranges::none_of(cuts, is_unchecked)))
        return;
      try_to_infer_shapes(model_);
      take_known();
    }
    Strings open;
    for (const Cut& cut : cuts) {
      if (is_open(cut)) open.push_back(cut.name);
    }
    const std::vector<Type> measured = measure(open);
    size_t next = 0;
    for (Cut& cut : cuts) {
      if (is_open(cut)) complete(cut.type, measured[next++]);
    }
  }

  void cut_at(const std::vector<Cut>& cuts, const Strings& extras) {
    const Values old_inputs = graph().inputs();
    Values inputs;
    for (const Cut& cut : cuts) {
      Value* input = inputs.emplace_back(graph().add_input(cut.name, cut.type));
      input->extras = extras[inputs.size() - 1];
      cut.value->replace_uses_with(input);
    }
    erase_dead_code(graph());
    Strings missing;
    for (Value* input : old_inputs) {
      if (!input->is_used()) continue;
      if (!has_initializer(*input)) {
        missing.push_back(input->name);
      } else if (request_.inputs.empty()) {
        inputs.push_back(input);
      } else {
        freeze(*input);
      }
    }
    require(missing.empty(), "the outputs also depend on {}, which --inputs leaves out; add {}:auto:auto, or cut there",
            quoted_list(missing), missing.empty() ? "" : missing.front());
    graph().retain_inputs(inputs);
  }

  /// An input with a default that the user's list leaves out.
  void freeze(Value& input) {
    Value* constant = input.default_value ? graph().add_constant(*input.default_value, input.name)
                                          : graph().add_opaque_constant(input.name, hollow_initializer_type(input));
    constant->initializer_extras = input.initializer_extras;
    input.replace_uses_with(constant);
  }

  std::vector<Type> output_types() const {
    std::vector<Type> types;
    for (size_t i = 0; i < graph().outputs().size(); ++i) {
      complete(types.emplace_back(graph().output_info(i).declared), graph().outputs()[i]->type);
    }
    return types;
  }

  void complete_outputs() {
    std::vector<Type> types = output_types();
    std::vector<size_t> open;
    Strings open_names;
    for (size_t i = 0; i < types.size(); ++i) {
      const std::string& name = graph().output_info(i).name;
      const auto spec = std::ranges::find(request_.outputs, name, &TensorSpec::name);
      if (spec != request_.outputs.end() && spec->dtype) {
        require(!types[i].is_known() || types[i].dtype == spec->dtype,
                "the output '{}' is {}, not {}; say {}:auto, or add a Cast with `surgeon insert`", name, types[i].dtype,
                *spec->dtype, name);
        types[i].dtype = *spec->dtype;
      }
      if (spec != request_.outputs.end() && spec->shape) types[i].shape = spec->shape;
      if (types[i].is_known() && !request_.force_probe) continue;
      open.push_back(i);
      open_names.push_back(name);
    }
    const std::vector<Type> measured = measure(open_names);
    for (size_t i = 0; i < open.size(); ++i) {
      Type found = measured[i];
      // An output needs no sizes, and those of one run needn't hold for the next.
      if (!request_.force_probe && found.shape) found.shape = unknown_shape(std::ssize(*found.shape));
      fill_gaps(types[open[i]], found);
    }
    for (size_t i = 0; i < types.size(); ++i) graph().output_info(i).declared = types[i];
  }

  Model& model_;
  const Model original_;
  const Extraction& request_;
  const Probe& probe_;
};

}  // namespace

void extract(Model& model, const Extraction& request, const Probe& probe) { Extractor(model, request, probe).run(); }

}  // namespace netgraft
