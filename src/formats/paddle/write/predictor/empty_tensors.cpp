// Tensors with no elements. Paddle 3's own kernels take them, but most of oneDNN's stop, and its slice loses the shape.
#include <ranges>
#include <unordered_set>

#include "formats/paddle/write/predictor/emptiness.hpp"
#include "formats/paddle/write/predictor/steps.hpp"

namespace netgraft::paddle {
namespace {

Type vector_of(DType dtype) { return {dtype, unknown_shape(1)}; }
Type shape_type(const Value* x) { return {DType::Int32, Shape{x->rank()}}; }

Attributes first_axis_slice() { return {{"axes", Ints{0}}, {"infer_flags", Ints{1}}, {"decrease_axis", Ints()}}; }
Values all_but_last_row(Graph& graph, Value* x) {
  return {x, graph.add_constant(Tensor::list({0})), graph.add_constant(Tensor::list({-1}))};
}

/// `sizes` are those of one row.
Value* with_spare_row(Graph& graph, Node* position, Value* x, const Ints& sizes) {
  Value* row = graph.add_constant(Tensor::scalar(x->dtype(), 0).reshaped(Ints(sizes.size(), 1)));
  if (element_count(sizes) > 1)
    row = insert(graph, position, "expand", {row, graph.add_constant(Tensor::list(sizes))},
                 {x->dtype(), to_shape(sizes)});
  Type longer = x->type;
  longer.shape->front() = x->dim(0) + 1;
  return insert(graph, position, "concat", {x, row}, longer, {{"axis", 0}});
}

/// The elements with a spare one, and the shape.
std::pair<Value*, Value*> pack(Graph& graph, Node* position, Value* x) {
  Value* flat = x;
  if (x->rank() > 1)
    flat = insert(graph, position, "flatten", {x}, {x->dtype(), Shape{product(x->shape())}},
                  {{"start_axis", 0}, {"stop_axis", x->rank() - 1}});
  return {with_spare_row(graph, position, flat, {1}), insert(graph, position, "shape", {x}, shape_type(x))};
}

/// Makes `packed` the vector, and gives its readers the tensor again.
void unpack(Node* position, Value* packed, Value* shape) {
  Graph& graph = packed->graph();
  Value* flat = insert(graph, position, "slice", {}, vector_of(packed->dtype()), first_axis_slice());
  Value* tensor = insert(graph, position, "reshape", {flat, shape}, packed->type);
  tensor->name = packed->name;
  packed->name += "#packed";
  packed->type = {packed->dtype(), Shape{flat->dim(0) + 1}};
  packed->replace_uses_with(tensor);
  flat->producer()->set_inputs(all_but_last_row(graph, packed));
}

void pack_yield(Graph& region, size_t index) {
  const auto [elements, shape] = pack(region, nullptr, region.outputs()[index]);
  region.set_output(index, elements);
  region.add_output(shape);
}

void unpack_result(Node& node, Value* result) {
  Value* shape = node.add_output();
  shape->type = shape_type(result);
  unpack(node.next(), result, shape);
}

/// For a result that is empty only if an input of the model is. An older tensor can't take the shape of an empty one.
void stop_if_stale(Node& node, Value* result) {
  for (const Region& region : node.regions()) {
    Value* yielded = region.graph->outputs()[result->index()];
    region.graph->add_output(insert(*region.graph, nullptr, "shape", {yielded}, shape_type(yielded)));
  }
  Value* shape = node.add_output();
  shape->type = shape_type(result);
  append(result, result->type, "reshape").set_input(1, shape);
}

bool may_shrink_to_nothing(const Value* state, const Value* next) {
  const Node* concat = made_by(next, {"concat"});
  const bool grows = concat != nullptr && std::ranges::contains(concat->inputs(), state);
  return !grows && !has_elements(next) && next->shape() != state->shape();
}

/// PIR passes over an empty tensor that a region yields, and leaves what an earlier iteration or run put there.
void pack_yields(Node& node, const Emptiness& emptiness) {
  const Values results = node.outputs();  // It gets more.
  for (Value* result : results) {
    const size_t index = result->index();
    if (node.op == "if") {
      const auto yields_elements = [&](const Region& region) { return has_elements(region.graph->outputs()[index]); };
      if (std::ranges::all_of(node.regions(), yields_elements)) continue;
      if (emptiness.of(result) == Empty::Never) {
        stop_if_stale(node, result);
        continue;
      }
      for (const Region& region : node.regions()) pack_yield(*region.graph, index);
    } else {
      Graph& body = node.region("body");
      Value* state = body.inputs()[index];
      if (!may_shrink_to_nothing(state, body.outputs()[index + 1])) continue;
      const auto [elements, shape] = pack(node.graph(), &node, node.input(index + 1));
      node.set_input(index + 1, elements);
      node.set_input(node.inputs().size(), shape);
      pack_yield(body, index + 1);
      unpack(body.first(), state, body.add_input("", shape->type));
    }
    unpack_result(node, result);
  }
}

/// Whether each row of the result follows from that row of operand 0 alone.
bool works_row_by_row(const Node& node) {
  const Value* x = node.input(0);
  if (node.output_count() != 1 || x->dtype() != DType::Float32 || x->rank() < 2) return false;
  const auto others = node.inputs() | std::views::drop(1);
  if (!std::ranges::all_of(others, [](const Value* other) { return other == nullptr || other->constant; }))
    return false;
  if (node.op == "matmul") return node.input(1)->rank() == 2 && !node.attributes.flag("transpose_x");
  if (is_any(node, {"add", "multiply"})) {
    const Value* term = node.input(1);
    return term->rank() < x->rank() || (term->rank() == x->rank() && term->dim(0) == 1);
  }
  if (node.op == "flatten") return node.attributes.integer("start_axis") > 0;
  return is_activation(node) || (is_layer(node) && !is_any(node, {"lstm", "rnn"}));
}

/// The heads of a detector are too much work for float64. They get one more row, and lose it where they end.
void add_spare_rows(Graph& graph, Emptiness& emptiness) {
  std::unordered_map<const Value*, Value*> with_spare;
  for (Node* node : graph.all_nodes()) {
    Value* x = node->input(0);
    if (!node->regions().empty() || emptiness.of(x) != Empty::ByData || !works_row_by_row(*node)) continue;
    const auto known = with_spare.find(x);
    Value* longer = known != with_spare.end() ? known->second : nullptr;
    if (longer == nullptr) {
      auto row = to_ints(std::span(x->shape()).subspan(1));
      if (!is_layer(*node) || !row || element_count(*row) == 0) continue;
      row->insert(row->begin(), 1);
      longer = with_spare_row(node->graph(), node, x, *row);
    }
    node->set_input(0, longer);
    Value* y = node->output();
    Type type = y->type;
    type.shape->front() = longer->dim(0);
    Node& cut = append(y, type, "slice", first_axis_slice());
    cut.set_inputs(all_but_last_row(node->graph(), y));
    emptiness.set(y, Empty::Never);
    emptiness.set(cut.output(), Empty::ByData);
    with_spare[cut.output()] = y;
  }
}

/// The nodes whose empty results only lead to a layer, where Paddle stops anyway.
std::unordered_set<const Node*> nodes_before_layers(const std::vector<Node*>& nodes, const Emptiness& emptiness) {
  std::unordered_set<const Node*> found;
  for (const Node* node : nodes | std::views::reverse) {
    for (const Value* y : node->outputs()) {
      const auto stops = [&](const Use& use) {
        return &use.user->graph() == &node->graph() && (is_layer(*use.user) || found.contains(use.user));
      };
      if (emptiness.of(y) == Empty::ForSmallInputs && std::ranges::any_of(y->uses(), stops)) found.insert(node);
    }
  }
  return found;
}

}  // namespace

void protect_empty_tensors(Graph& graph, ProgramFormat format) {
  if (format == ProgramFormat::Pir) {
    const Emptiness before_packing(graph);
    for (Node* node : graph.all_nodes()) {
      if (!node->regions().empty()) pack_yields(*node, before_packing);
    }
  }
  Emptiness emptiness(graph);
  add_spare_rows(graph, emptiness);
  const std::vector<Node*> nodes = graph.all_nodes();
  const auto before_layers = nodes_before_layers(nodes, emptiness);
  std::vector<Node*> exposed;
  for (Node* node : nodes) {
    if (!runs_on_onednn(*node) || is_any(*node, {"cast", "shape"})) continue;
    const Empty when = emptiness.around(*node);
    if (when == Empty::ByData || (when == Empty::ForSmallInputs && !is_layer(*node) && !before_layers.contains(node)))
      exposed.push_back(node);
  }
  for (Node* node : exposed) compute_in_float64(*node);
}

}  // namespace netgraft::paddle
