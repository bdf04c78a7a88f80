#include "ir/graph.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/pool.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

constinit Pool<Value> value_pool;
constinit Pool<Node> node_pool;

}  // namespace

void* Value::operator new(size_t /*size*/) { return value_pool.allocate(); }
void Value::operator delete(void* memory) { value_pool.release(memory); }
void* Node::operator new(size_t /*size*/) { return node_pool.allocate(); }
void Node::operator delete(void* memory) { node_pool.release(memory); }

bool Value::is_graph_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.user->is_return(); });
}

void Value::replace_uses_with(Value* replacement) {
  if (replacement == this) return;
  while (!uses_.empty()) uses_.back().user->set_input(uses_.back().index, replacement);
}

std::optional<Tensor> Value::known_content() const {
  if (constant || !elements) return constant;
  const auto numbers = to_ints(*elements);
  const auto sizes = type.fixed_shape();
  if (!numbers || !sizes) return std::nullopt;
  return Tensor::of_ints(dtype(), *sizes, *numbers);
}

const Shape& Value::shape() const {
  if (!type.shape) {
    fail("the rank of {} must be known when converting; give the model's input shapes with --input-shapes",
         name.empty() ? "an operand" : "'" + name + "'");
  }
  return *type.shape;
}

Node::~Node() {
  for (const Value* output : outputs_) delete output;
}

std::shared_ptr<const Origin> Node::as_origin() const {
  if (origin) return origin;
  const bool is_named = !name.empty() || outputs_.empty();
  return std::make_shared<const Origin>(is_named ? name : output()->name, qualified_op(), is_named);
}

std::string Node::describe() const {
  const auto source = as_origin();
  if (source->name.empty()) return fmt::format("an unnamed {} node", source->op);
  if (!source->is_named) return fmt::format("the {} node that makes '{}'", source->op, source->name);
  return fmt::format("node '{}' ({})", source->name, source->op);
}

Value* Node::required_input(size_t index) const {
  require(input(index) != nullptr, "input {} is missing", index);
  return inputs_[index];
}

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_slots_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_slots_[index]] = moved;
    moved.user->use_slots_[moved.index] = use_slots_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value == nullptr) return;
  use_slots_[index] = value->uses_.size();
  value->uses_.push_back({.user = this, .index = index});
}

void Node::set_inputs(Values values) {
  for (size_t i = 0; i < inputs_.size(); ++i) set_input(i, nullptr);
  inputs_ = std::move(values);
  use_slots_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) set_input(i, std::exchange(inputs_[i], nullptr));
}

Value* Node::add_output() {
  outputs_.push_back(nullptr);
  Value* value = outputs_.back() = new Value();
  value->producer_ = this;
  value->index_ = outputs_.size() - 1;
  return value;
}

void Node::erase_output(size_t index) {
  ensure(!output(index)->is_used(), "an output was erased while in use");
  delete outputs_[index];
  outputs_.erase(outputs_.begin() + static_cast<ptrdiff_t>(index));
  for (size_t i = index; i < outputs_.size(); ++i) outputs_[i]->index_ = i;
}

Graph& Node::region(std::string_view region_name) const {
  const auto found = std::ranges::find(regions_, region_name, &Region::name);
  require(found != regions_.end(), "attribute '{}' is missing", region_name);
  return *found->graph;
}

Graph& Node::add_region(std::string region_name) {
  ++graph_->region_count_;
  return *regions_.emplace_back(std::move(region_name), std::make_unique<Graph>(this)).graph;
}

Values Node::captures() const {
  Values captured;
  std::unordered_set<const Value*> seen;
  for (const Region& region : regions_) {
    const auto note = [&](const Values& operands) {
      for (Value* value : operands) {
        if (value != nullptr && !region.graph->encloses(value->graph()) && seen.insert(value).second) {
          captured.push_back(value);
        }
      }
    };
    for (const Node* node : region.graph->all_nodes()) note(node->inputs());
    for (const Graph* graph : region.graph->all_graphs()) note(graph->outputs());
  }
  return captured;
}

void Node::drop_uses() {
  set_inputs({});
  erased_ = true;
  for (const Region& region : regions_) {
    region.graph->return_.drop_uses();
    for (Node* node : region.graph->nodes()) node->drop_uses();
  }
}

Graph::Graph(Node* parent) : parent_(parent) {
  return_.graph_ = this;
  return_.is_return_ = true;
}

Graph::~Graph() {
  // The ring owns its nodes. Nothing outlives them here, so use lists are left as they are.
  for (Node* node = return_.next_; node != &return_;) delete std::exchange(node, node->next_);
}

bool Graph::encloses(const Graph& other) const {
  const Graph* graph = &other;
  while (graph != this && graph->parent_ != nullptr) graph = graph->parent_->graph_;
  return graph == this;
}

Value* Graph::add_input(std::string input_name, Type type) {
  Value* value = input_storage_.emplace_back(std::make_unique<Value>()).get();
  value->name = std::move(input_name);
  value->type = std::move(type);
  value->graph_ = this;
  value->is_input_ = true;
  inputs_.push_back(value);
  return value;
}

void Graph::retain_inputs(const Values& kept) {
  const std::unordered_set<const Value*> staying(kept.begin(), kept.end());
  for (const Value* value : inputs_) ensure(staying.contains(value) || !value->is_used(), "a used input was dropped");
  inputs_ = kept;
}

void Graph::add_output(Value* value, GraphOutput info) {
  return_.set_input(output_infos_.size(), value);
  output_infos_.push_back(std::move(info));
}

void Graph::erase_output(size_t index) {
  Values rest = outputs();
  rest.erase(rest.begin() + static_cast<ptrdiff_t>(index));
  return_.set_inputs(std::move(rest));
  output_infos_.erase(output_infos_.begin() + static_cast<ptrdiff_t>(index));
}

void Graph::clear_outputs() {
  return_.set_inputs({});
  output_infos_.clear();
}

Values Graph::constants() const {
  Values values(constants_.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = constants_[i].get();
  return values;
}

Value* Graph::add_constant(Tensor tensor, std::string constant_name) {
  Value* value = add_opaque_constant(std::move(constant_name), Type::of(tensor));
  value->constant = std::move(tensor);
  return value;
}

Value* Graph::add_opaque_constant(std::string constant_name, Type type) {
  Value* value = constants_.emplace_back(std::make_unique<Value>()).get();
  value->name = std::move(constant_name);
  value->type = std::move(type);
  value->graph_ = this;
  return value;
}

void Graph::erase_unused_constants() {
  std::erase_if(constants_, [](const auto& value) { return !value->is_used(); });
}

void Graph::link(Node& node, Node* position) {
  Node* after = position != nullptr ? position : &return_;
  ensure(after->graph_ == this && !after->erased_, "a node was placed beside one that isn't in its graph");
  node.graph_ = this;
  node.next_ = after;
  node.previous_ = after->previous_;
  node.previous_->next_ = &node;
  after->previous_ = &node;
  ++node_count_;
  region_count_ += node.regions_.size();
}

void Graph::unlink(Node& node) {
  node.previous_->next_ = node.next_;
  node.next_->previous_ = node.previous_;
  --node_count_;
  region_count_ -= node.regions_.size();
}

Node* Graph::add_node(std::string_view op, Values inputs, size_t output_count, Node* position) {
  auto owned = std::make_unique<Node>();
  link(*owned, position);
  Node* node = owned.release();
  node->op = op;
  node->set_inputs(std::move(inputs));
  for (size_t i = 0; i < output_count; ++i) node->add_output();
  return node;
}

void Graph::move_node(Node& node, Node* position) {
  if (&node == position) return;
  node.graph_->unlink(node);
  link(node, position);
}

void Graph::absorb(Graph& other, Node* position) {
  for (Node* node : other.nodes()) move_node(*node, position);
  for (auto& value : other.constants_) {
    value->graph_ = this;
    constants_.push_back(std::move(value));
  }
  other.constants_.clear();
}

void Graph::erase(Node& node) {
  ensure(node.graph_ == this && !node.erased_ && !node.is_used(), "a node was erased twice, or while in use");
  node.drop_uses();
  unlink(node);
  erased_.emplace_back(&node);
}

void Graph::free_erased() {
  for (Graph* graph : all_graphs()) graph->erased_.clear();
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> found;
  found.reserve(node_count_);
  for (Node* node = return_.next_; node != &return_; node = node->next_) found.push_back(node);
  return found;
}

void Graph::collect_nodes(std::vector<Node*>& found) const {
  for (Node* node = return_.next_; node != &return_; node = node->next_) {
    for (const Region& region : node->regions_) region.graph->collect_nodes(found);
    found.push_back(node);
  }
}

std::vector<Node*> Graph::all_nodes() const {
  std::vector<Node*> found;
  found.reserve(node_count_);
  collect_nodes(found);
  return found;
}

std::vector<Graph*> Graph::all_graphs() {
  std::vector<Graph*> found{this};
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i]->region_count_ == 0) continue;
    for (const Node* node = found[i]->first(); node != nullptr; node = node->next()) {
      for (const Region& region : node->regions_) found.push_back(region.graph.get());
    }
  }
  return found;
}

}  // namespace netgraft
