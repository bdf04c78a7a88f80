// Control flow, sequences and optionals.
#include <algorithm>
#include <array>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

/// Inference for the older If takes a size that either branch states to hold for both.
void if_with_alike_branches(Node& node, Crossing& /*b*/) {
  for (size_t i = 0; i < node.output_count(); ++i) {
    const auto& left = node.region("then_branch").outputs().at(i)->type.shape;
    const auto& right = node.region("else_branch").outputs().at(i)->type.shape;
    const auto agree = [](Dim one, Dim other) { return one.constant() == other.constant(); };
    require(!left || !right || std::ranges::equal(*left, *right, agree), "both branches must give the same shape");
  }
}

void scan_axes_from_front(Node& node, Crossing& /*b*/) {
  const size_t carried = node.inputs().size() - node.attributes.integer("num_scan_inputs");
  for (const std::string_view name : {"scan_input_axes", "scan_output_axes"}) {
    Ints axes = node.attributes.ints(name, {});
    const Values operands = name == "scan_input_axes" ? node.inputs() : node.outputs();
    require(carried + axes.size() <= operands.size(), "it has too many {}", name);
    for (size_t i = 0; i < axes.size(); ++i) axes[i] = front_axis(axes[i], operands[carried + i]);
    if (!axes.empty()) node.attributes.set({name, axes});
  }
}

/// The first Scan ran once for each entry of a batch. An outer Scan over all its operands does that now.
void scan_without_batch(Node& node, Crossing& b) {
  require(node.input(0) == nullptr && node.inputs().size() > 1, "it has no sequence lengths");
  const Values operands(node.inputs().begin() + 1, node.inputs().end());
  Node& outer = *b.begin("Scan", operands, node.output_count(), {{"num_scan_inputs", operands.size()}});
  Graph& per_entry = outer.add_region("body");
  for (const Value* operand : operands) {
    Type type = operand->type;
    if (type.shape && !type.shape->empty()) type.shape->erase(type.shape->begin());
    per_entry.add_input("entry", type);
  }
  Attributes attributes{{"num_scan_inputs", node.attributes.integer("num_scan_inputs")}};
  if (node.attributes.has("directions")) attributes.set({"scan_input_directions", node.attributes.ints("directions")});
  Builder inside = b.inside(per_entry);
  Node& inner = *inside.begin("Scan", per_entry.inputs(), node.output_count(), attributes);
  ValueMap map;
  clone_graph(node.region("body"), inner.add_region("body"), map);
  for (Value* result : inside.finish(inner)) per_entry.add_output(result);
  b.replace(b.finish(outer));
}

void identity_of_tensors(Node& node, Crossing& b) {
  const Type& type = node.required_input(0)->type;
  if (!type.is_tensor() && (type.kind != Type::Kind::Sequence || b.target() < 14)) b.replace(node.input(0));
}

/// From opset 18 on these take what isn't optional too.
void optional_operand(Node& node, Crossing& b) {
  Value* x = node.input(0);
  if (x != nullptr && (x->type.kind == Type::Kind::Optional || x->type.kind == Type::Kind::OptionalSequence)) return;
  if (x != nullptr) known_dtype(x);
  b.replace(node.op == "OptionalGetElement" ? node.required_input(0) : b.scalar(DType::Bool, x != nullptr ? 1 : 0));
}

void sequence_map_by_loop(Node& node, Crossing& b) {
  const Graph& mapping = node.region("body");
  require(mapping.inputs().size() == node.inputs().size() && mapping.outputs().size() == node.output_count(),
          "its body's inputs and outputs don't match its own");
  Values operands{b.op("SequenceLength", {node.required_input(0)}), b.scalar(DType::Bool, 1)};
  for (const Value* result : mapping.outputs())
    operands.push_back(b.op("SequenceEmpty", {}, {{"dtype", known_dtype(result)}}));
  Node& loop = *b.begin("Loop", operands, node.output_count());
  Graph& body = loop.add_region("body");
  Builder inside = b.inside(body);
  Value* position = body.add_input("position", {DType::Int64, Shape()});
  body.add_output(body.add_input("running", {DType::Bool, Shape()}));
  ValueMap map;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* input = node.required_input(i);
    map[mapping.inputs()[i]] = input->type.is_tensor() ? input : inside.op("SequenceAt", {input, position});
  }
  for (Value* result : clone_body(mapping, body, nullptr, map)) {
    Value* collected = body.add_input("collected", {result->dtype(), std::nullopt, Type::Kind::Sequence});
    body.add_output(inside.op("SequenceInsert", {collected, result}));
  }
  b.replace(b.finish(loop));
}

}  // namespace

std::span<const Step> control_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {9, "Scan", nullptr, scan_without_batch},
      {11, "If", if_with_alike_branches},
      {11, "Scan", scan_axes_from_front},
      {14, "Identity", identity_of_tensors},
      {16, "Identity", identity_of_tensors},
      introduced(17, "SequenceMap", sequence_map_by_loop),
      {18, "OptionalGetElement OptionalHasElement", optional_operand},
  });
  return kSteps;
}

}  // namespace netgraft::opset
