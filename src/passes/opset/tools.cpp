#include "passes/opset/tools.hpp"

#include <algorithm>
#include <array>

#include "analysis/traits.hpp"
#include "ir/model.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

/// Each output element is one of the input elements, or a comparison of two, so any type that holds them will do.
bool only_selects(const Node& node) {
  return is_reshaping(node) ||
         (has_any_trait(node, {Trait::Copies, Trait::Merges, Trait::Selects, Trait::Compares, Trait::Counts}) ||
          node.is("TopK"));
}

/// A wider type of the same kind gives the same result, or a more precise one, once it is cast back.
bool only_computes(const Node& node) {
  return (is_elementwise(node) && node.op != "Cast") || is_reduction(node) || has_trait(node, Trait::Widens);
}

DType wider_type(const Node& node, size_t index, int opset) {
  const DType narrow = node.input(index)->dtype();
  for (const DType wide : {DType::Int32, DType::Int64, DType::Float32, DType::Float64}) {
    const bool exact = only_selects(node) || (only_computes(node) && is_float(wide) == is_float(narrow));
    if (exact && casts_losslessly(narrow, wide) && accepts(node.op, opset, index, wide)) return wide;
  }
  return DType::Undefined;
}

bool is_never_negative_within(const Value* x, int steps) {
  if (is_unsigned(x->dtype()) || x->dtype() == DType::Bool) return true;
  if (x->constant) return std::ranges::all_of(x->constant->reals(), [](double value) { return value >= 0; });
  if (x->elements && std::ranges::all_of(*x->elements, &Dim::is_non_negative)) return true;
  const Node* producer = x->producer();
  if (producer == nullptr || !producer->is_standard() || producer->input(0) == nullptr || steps == 0) return false;
  if ((has_trait(*producer, Trait::Counts) || producer->is("NonMaxSuppression")) ||
      (producer->op == "TopK" && x->index() == 1))
    return true;
  const auto holds_for = [&](const Value* input) {
    return input != nullptr && is_never_negative_within(input, steps - 1);
  };
  if (producer->op == "Max") return std::ranges::any_of(producer->inputs(), holds_for);
  if (producer->op == "Range") return holds_for(producer->input(0)) && holds_for(producer->input(2));
  const bool casts_index = producer->op == "Cast" && (x->dtype() == DType::Int64 || x->dtype() == DType::Int32);
  return (casts_index || is_reshaping(*producer) || has_trait(*producer, Trait::Copies)) &&
         holds_for(producer->input(0));
}

}  // namespace

Crossing::Crossing(Node& node, int version, int target, std::vector<Pending>& pending)
    : Builder(node.graph(), kLoweringOpset, &node), node_(node), version_(version), target_(target), pending_(pending) {
  origin = node.origin || node.name.empty() ? node.origin : std::make_shared<Origin>(node.name, node.op);
  on_new_node = [&pending](Node& made) { pending.emplace_back(&made, kLoweringOpset); };
}

Builder Crossing::speaking(int opset) const {
  Builder other = at_opset(opset);
  other.on_new_node = [&pending = pending_, opset](Node& made) { pending.emplace_back(&made, opset); };
  return other;
}

Values Crossing::again(Values inputs, Attributes attributes) {
  Builder b = speaking(target_ < version_ ? version_ - 1 : version_);
  Node& copy = *b.begin(node_.op, std::move(inputs), node_.output_count(), std::move(attributes));
  copy.name = node_.name;
  copy.extras = node_.extras;
  for (size_t i = 0; i < copy.output_count(); ++i) copy.output(i)->omitted = node_.output(i)->omitted;
  return b.finish(copy);
}

void Crossing::replace(const Values& values) {
  for (size_t i = 0; i < std::min(values.size(), node_.output_count()); ++i) {
    Value* old = node_.output(i);
    Value* value = values[i];
    if (value == nullptr || old->omitted) continue;
    if (value->name.empty()) value->name = old->name;
    if (value->producer() != nullptr) {
      if (value->extras.empty()) value->extras = old->extras;
      // The long way round often knows less.
      value->type.refine(old->type, Dim::mark());
      if (!value->elements) value->elements = old->elements;
    }
    old->replace_uses_with(value);
  }
  graph().erase(node_);
}

bool compute_in_wider_type(Node& node, Crossing& b) {
  Values inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || accepts(node.op, b.target(), i, inputs[i]->dtype())) continue;
    const DType wide = inputs[i]->type.is_tensor() ? wider_type(node, i, b.target()) : DType::Undefined;
    if (wide == DType::Undefined) return false;
    inputs[i] = b.cast(inputs[i], wide);
  }
  if (inputs == node.inputs()) return false;
  Values results = b.again(inputs, node.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!node.output(i)->omitted) results[i] = b.cast(results[i], known_dtype(node.output(i)));
  }
  b.replace(results);
  return true;
}

DType known_dtype(const Value* x) {
  require(x->dtype() != DType::Undefined, "the type of '{}' must be known when converting", x->name);
  return x->dtype();
}

Value* number(Builder& b, const Value* x, double value) { return b.scalar(known_dtype(x), value); }

DType working_dtype(const Value* x) { return known_dtype(x) == DType::Float64 ? DType::Float64 : DType::Float32; }

bool is_wanted(const Node& node, size_t output) {
  return output < node.output_count() && node.output(output)->is_used();
}

Ints constant_list(const Node& node, size_t index, std::string_view what) {
  const Value* input = node.required_input(index);
  if (input->type.fixed_shape() == Ints{0}) return {};
  const auto list = constant_ints(input);
  require(list.has_value(), "its {} must be constant", what);
  return *list;
}

void keep_inputs(Node& node, size_t count) {
  Values inputs = node.inputs();
  inputs.resize(std::min(count, inputs.size()));
  node.set_inputs(std::move(inputs));
}

int64_t front_axis(int64_t axis, const Value* x, int64_t added_axes) {
  return axis < 0 ? normalize_axis(axis, x->rank() + added_axes) : axis;
}

void count_axis_from_front(Node& node, Crossing& /*b*/) {
  const int64_t axis = node.attributes.integer("axis", 0);
  if (axis < 0) node.attributes.set({"axis", front_axis(axis, node.required_input(0))});
}

void count_axes_from_front(Node& node, Crossing& /*b*/) {
  Ints axes = node.attributes.ints("axes", {});
  if (axes.empty()) return;
  for (int64_t& axis : axes)
    axis = front_axis(axis, node.required_input(0), node.op == "Unsqueeze" ? std::ssize(axes) : 0);
  std::ranges::sort(axes);
  node.attributes.set({"axes", axes});
}

Value* aligned(Builder& b, Value* x, int64_t axis, int64_t rank, int64_t own_rank) {
  return b.unsqueeze(x, axis_range(own_rank, rank - axis));
}

bool is_never_negative(const Value* x) {
  constexpr int kMostSteps = 8;
  return is_never_negative_within(x, kMostSteps);
}

Value* from_front(Builder& b, Value* indices, Value* size) {
  if (is_never_negative(indices)) return indices;
  Value* negative = b.op("Less", {indices, number(b, indices, 0)});
  return choose(b, negative, b.add(indices, b.cast(size, indices->dtype())), indices);
}

Value* take(Crossing& b, Value* x, Value* indices, int64_t axis) {
  return b.speaking(std::min(b.target(), kLoweringOpset)).gather(x, indices, front_axis(axis, x));
}

}  // namespace netgraft::opset
