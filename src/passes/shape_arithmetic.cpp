// One walk in dependency order. For each shape tensor it prices the nodes that exist only to compute it, looks for the
// cheapest recipe from what is at hand, and swaps if that is cheaper. The total price only falls, so this settles.
#include "passes/shape_arithmetic.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>

#include "builder/builder.hpp"
#include "ir/dim_parts.hpp"
#include "ir/edit.hpp"

namespace netgraft {
namespace {

// Prices of nodes. Those above kPlain make the first of several readers leave a detour, so that the last can drop it.
constexpr int kShapeOfInput = 2;
constexpr int kPlain = 8;
constexpr int kShapeOfActivation = 10;
constexpr int kIndirectPick = 11;
constexpr int kInt32Detour = 20;
constexpr int kTensorWork = 64;
constexpr int kImpossible = 1 << 20;

// These keep the work for one node bounded.
constexpr size_t kLargestCone = 64;
constexpr size_t kMostSources = 8;

/// What a scalar or a vector of integers holds.
struct Content {
  DType dtype = DType::Int64;
  bool is_scalar = false;
  std::vector<Dim> elements;
  bool operator==(const Content&) const = default;
};

struct ContentHash {
  size_t operator()(const Content& content) const {
    size_t seed = 0;
    for (const Dim element : content.elements) seed = (seed * 1000003) + DimHash()(element);
    return seed;
  }
};

std::optional<Content> symbolic_content(const Value& value) {
  if (!value.elements || !is_integer(value.dtype()) || !is_trackable(value.type) || value.rank() > 1) return {};
  if (std::ranges::all_of(*value.elements, &Dim::is_constant)) return {};
  return Content{value.dtype(), value.rank() == 0, *value.elements};
}

int price_of_shape(const Value& tensor, bool whole) {
  if (!tensor.is_input()) return kShapeOfActivation;
  return whole ? kShapeOfInput : kPlain;
}

int price_of_pick(const Value* from) {
  const Node* shape = from->produced_by("Shape");
  return shape != nullptr && shape->input(0)->is_input() ? kPlain : kIndirectPick;
}

int price_of(const Node& node) {
  if (node.is("Shape")) return price_of_shape(*node.input(0), node.attributes.empty());
  if (!is_trackable(node.output()->type)) return kTensorWork;
  if (node.is("Cast") || node.output()->dtype() == DType::Int32) return kInt32Detour;
  return node.is("Gather") || node.is("Slice") || node.is("Squeeze") ? price_of_pick(node.input(0)) : kPlain;
}

size_t use_count(const Node& node) {
  size_t count = 0;
  for (size_t i = 0; i < node.output_count(); ++i) count += node.output(i)->uses().size();
  return count;
}

/// A node and those that would die with it, each before its operands.
class Cone {
 public:
  explicit Cone(Node& root) : nodes_{&root} {
    std::unordered_map<const Node*, size_t> uses_inside;
    for (size_t i = 0; i < nodes_.size() && nodes_.size() < kLargestCone; ++i) {
      for (const Value* operand : nodes_[i]->inputs()) {
        Node* producer = operand != nullptr && !operand->constant ? operand->producer() : nullptr;
        if (producer == nullptr || !producer->regions().empty()) continue;
        if (++uses_inside[producer] == use_count(*producer)) nodes_.push_back(producer);
      }
    }
    for (const Node* node : nodes_ | std::views::reverse) {
      int price = price_of(*node);
      total_ += price;
      for (const Value* operand : node->inputs()) price += operand != nullptr ? price_to_keep(*operand) : 0;
      kept_prices_[node] = std::min(price, total_);
    }
  }

  const std::vector<Node*>& nodes() const { return nodes_; }
  int price() const { return total_; }
  /// At least the price of the nodes that stay if `value` is still read.
  int price_to_keep(const Value& value) const {
    const auto found = kept_prices_.find(value.producer());
    return found != kept_prices_.end() ? found->second : 0;
  }

 private:
  std::vector<Node*> nodes_;
  std::unordered_map<const Node*, int> kept_prices_;
  int total_ = 0;
};

/// The shape tensors that the walk has passed, and the tensors whose shapes may be read.
class Stock {
 public:
  void add_shape_tensor(Value& value) {
    if (auto content = symbolic_content(value)) holders_[std::move(*content)].push_back(&value);
  }

  void add_source(Value* tensor) {
    if (tensor == nullptr || !tensor->type.is_tensor() || !tensor->has_rank()) return;
    for (const Dim size : tensor->shape()) {
      if (size.is_constant()) continue;
      Values& sources = sources_[size];
      if (std::ranges::contains(sources, tensor)) continue;
      if (sources.size() == kMostSources) sources.erase(sources.begin() + (kMostSources / 2));
      sources.push_back(tensor);
    }
  }

  Values holders(const Content& content, const Graph& reader) { return visible(holders_, content, reader); }
  Values sources(Dim size, const Graph& reader) { return visible(sources_, size, reader); }

 private:
  /// The walk never returns to a region, so what is out of sight can go.
  static Values visible(auto& table, const auto& key, const Graph& reader) {
    const auto found = table.find(key);
    if (found == table.end()) return {};
    std::erase_if(found->second, [&](const Value* value) {
      return (value->producer() != nullptr && value->producer()->is_erased()) || !value->graph().encloses(reader);
    });
    return found->second;
  }

  std::unordered_map<Content, Values, ContentHash> holders_;
  std::unordered_map<Dim, Values, DimHash> sources_;
};

struct Recipe {
  int price = kImpossible;
  std::function<Value*(Builder&)> make;

  /// This recipe and one more node.
  Recipe then(int extra, std::function<Value*(Builder&, Value*)> step) const {
    if (price >= kImpossible) return {};
    return {price + extra, [first = make, step = std::move(step)](Builder& b) { return step(b, first(b)); }};
  }
  void consider(Recipe other) {
    if (other.price < price) *this = std::move(other);
  }
};

Recipe combined(std::string_view op, std::vector<Recipe> operands, Attributes attributes = {}) {
  int price = kPlain;
  for (const Recipe& operand : operands) price += operand.price;
  if (price >= kImpossible) return {};
  return {price, [op, operands = std::move(operands), attributes = std::move(attributes)](Builder& b) {
            Values inputs;
            for (const Recipe& operand : operands) inputs.push_back(operand.make(b));
            return b.op(op, inputs, attributes);
          }};
}

Tensor tensor_of(const Ints& numbers, bool is_scalar) {
  return is_scalar ? Tensor::list(numbers).reshaped({}) : Tensor::list(numbers);
}

/// Finds recipes that may stand in for the root of a cone.
class Planner {
 public:
  Planner(Stock& stock, const Cone& cone, int opset)
      : stock_(stock), cone_(cone), graph_(cone.nodes()[0]->graph()), opset_(opset) {}

  Recipe cheapest(const Content& wanted) {
    if (const auto numbers = to_ints(wanted.elements)) {
      return {0, [tensor = tensor_of(*numbers, wanted.is_scalar)](Builder& b) { return b.constant(tensor); }};
    }
    Recipe best = existing(wanted);
    if (best.price == 0) return best;
    if (wanted.dtype == DType::Int32) {
      best.consider(cast(cheapest({DType::Int64, wanted.is_scalar, wanted.elements}), DType::Int32));
      return best;
    }
    best.consider(in_one_piece(wanted));
    best.consider(wanted.elements.size() == 1 ? calculated(wanted) : joined(wanted.elements));
    return best;
  }

 private:
  static Recipe cast(const Recipe& recipe, DType dtype) {
    return recipe.then(kInt32Detour, [dtype](Builder& b, Value* x) { return b.cast(x, dtype); });
  }

  Recipe reuse(Value* value) const {
    return {cone_.price_to_keep(*value), [value](Builder&) { return value; }};
  }

  Recipe existing(const Content& wanted) {
    Recipe best;
    for (Value* holder : stock_.holders(wanted, graph_)) best.consider(reuse(holder));
    return best;
  }

  Recipe in_one_piece(const Content& wanted) {
    Recipe best = existing(wanted);
    const Dim symbolic = *std::ranges::find_if_not(wanted.elements, &Dim::is_constant);
    for (Value* source : stock_.sources(symbolic, graph_)) best.consider(read_from(source, wanted));
    best.consider(cast(existing({DType::Int32, wanted.is_scalar, wanted.elements}), DType::Int64));
    if (wanted.elements.size() != 1) return best;
    const Recipe other_rank = existing({DType::Int64, !wanted.is_scalar, wanted.elements});
    best.consider(wanted.is_scalar
                      ? other_rank.then(kIndirectPick, [](Builder& b, Value* x) { return b.squeeze(x, {0}); })
                      : other_rank.then(kPlain, [](Builder& b, Value* x) { return b.unsqueeze(x, {0}); }));
    return best;
  }

  Recipe read_from(Value* source, const Content& wanted) {
    const Shape& shape = source->shape();
    if (std::ssize(shape) > kMostTrackedElements) return {};
    Ints axes;
    for (const Dim element : wanted.elements) {
      const auto found = std::ranges::find(shape, element);
      if (found == shape.end()) return {};
      axes.push_back(found - shape.begin());
    }
    const auto shape_node = [&](const Attributes& span) {
      return reuse(source).then(price_of_shape(*source, span.empty()),
                                [span](Builder& b, Value* x) { return b.op("Shape", {x}, span); });
    };
    if (!wanted.is_scalar && wanted.elements == shape) return shape_node({});

    Recipe best;
    const auto run = std::ranges::search(shape, wanted.elements);
    if (!wanted.is_scalar && opset_ >= 15 && !run.empty()) {
      best = shape_node({{"start", run.begin() - shape.begin()}, {"end", run.end() - shape.begin()}});
    }
    const auto pick = [indices = tensor_of(axes, wanted.is_scalar)](Builder& b, Value* x) {
      return b.gather(x, b.constant(indices));
    };
    for (Value* holder : stock_.holders({DType::Int64, false, shape}, graph_)) {
      best.consider(reuse(holder).then(price_of_pick(holder), pick));
    }
    best.consider(shape_node({}).then(source->is_input() ? kPlain : kIndirectPick, pick));
    return best;
  }

  /// The ONNX operator that computes `parts` on int64, if there is one.
  std::optional<std::string_view> operator_for(const DimParts& parts) const {
    using enum DimParts::Operation;
    if (parts.operation == Add) return "Add";
    if (parts.operation == Sub) return "Sub";
    if (parts.operation == Mul) return "Mul";
    // Div rounds towards zero.
    if (parts.operation == FloorDiv && parts.left.is_non_negative() && parts.right.is_size()) return "Div";
    if (parts.operation == Min && opset_ >= 12) return "Min";
    if (parts.operation == Max && opset_ >= 12) return "Max";
    return std::nullopt;
  }

  Recipe calculated(const Content& wanted) {
    const auto parts = parts_of(wanted.elements[0]);
    const auto op = parts ? operator_for(*parts) : std::nullopt;
    if (!op) return {};
    return combined(*op, {cheapest({DType::Int64, wanted.is_scalar, {parts->left}}),
                          cheapest({DType::Int64, wanted.is_scalar, {parts->right}})});
  }

  /// A Concat of runs of numbers and runs of sizes. A run of sizes comes whole if that is cheaper than one by one.
  Recipe joined(const std::vector<Dim>& elements) {
    std::vector<Recipe> pieces;
    for (auto first = elements.begin(); first != elements.end();) {
      const auto last =
          std::find_if(first, elements.end(), [&](Dim next) { return next.is_constant() != first->is_constant(); });
      const Content run{.elements = {first, last}};
      first = last;
      if (run.elements[0].is_constant() || run.elements.size() == 1) {
        pieces.push_back(cheapest(run));
        continue;
      }
      std::vector<Recipe> singles;
      int price = 0;
      for (const Dim element : run.elements) price += singles.emplace_back(cheapest({.elements = {element}})).price;
      if (Recipe whole = in_one_piece(run); whole.price <= price) singles = {std::move(whole)};
      std::ranges::move(singles, std::back_inserter(pieces));
    }
    return pieces.size() == 1 ? pieces[0] : combined("Concat", std::move(pieces), {{"axis", 0}});
  }

  Stock& stock_;
  const Cone& cone_;
  const Graph& graph_;
  int opset_;
};

class Walk {
 public:
  explicit Walk(int opset) : opset_(opset) {}

  bool run(Graph& graph) {
    bool changed = false;
    for (Value* input : graph.inputs()) stock_.add_source(input);
    for (Node* node : graph.nodes()) {
      for (const Region& region : node->regions()) changed = run(*region.graph) || changed;
      if (rebuild(*node)) {
        changed = true;
      } else {
        note(*node);
      }
    }
    return changed;
  }

 private:
  /// Only tensors whose shapes are read already become sources: a new reader could stand in the way of a fusion.
  void note(Node& node) {
    if (node.is("Shape")) stock_.add_source(node.input(0));
    for (size_t i = 0; i < node.output_count(); ++i) stock_.add_shape_tensor(*node.output(i));
  }

  /// Picking from an input's shape is cheaper than from any other holder, so its readers would only make it again.
  bool spares_its_readers(const Node& node, const Content& content) {
    const auto is_direct = [](const Value* holder) { return price_of_pick(holder) == kPlain; };
    const auto picks = [](const Use& use) { return use.user->is("Gather") && use.index == 0; };
    return is_direct(node.output()) && std::ranges::any_of(node.output()->uses(), picks) &&
           std::ranges::none_of(stock_.holders(content, node.graph()), is_direct);
  }

  bool rebuild(Node& node) {
    if (node.output_count() != 1 || !node.is_used() || !node.regions().empty()) return false;
    const auto wanted = symbolic_content(*node.output());
    if (!wanted) return false;
    if (spares_its_readers(node, *wanted)) return false;
    const Cone cone(node);
    for (const Node* member : cone.nodes()) {
      if (is_trackable(member->output()->type)) continue;
      for (Value* operand : member->inputs()) stock_.add_source(operand);
    }
    const Recipe recipe = Planner(stock_, cone, opset_).cheapest(*wanted);
    if (recipe.price >= cone.price()) return false;

    Builder b = Builder::before(node, opset_);
    b.on_new_node = [this](Node& made) { note(made); };
    Value* rebuilt = recipe.make(b);
    if (rebuilt->name.empty()) rebuilt->name = node.output()->name;
    node.output()->replace_uses_with(rebuilt);
    for (Node* member : cone.nodes()) {
      if (!member->is_used()) member->graph().erase(*member);
    }
    return true;
  }

  Stock stock_;
  int opset_;
};

}  // namespace

bool rebuild_shape_arithmetic(Graph& graph, int opset) {
  const bool changed = Walk(opset).run(graph);
  if (changed) erase_dead_code(graph);
  return changed;
}

}  // namespace netgraft
