// Where the elements of a tensor lie, and who else has them.
#include <unordered_map>
#include <unordered_set>

#include "formats/paddle/write/predictor/steps.hpp"
#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {
namespace {

bool writes_plain_layout(const Node& node) {
  return is_any(node, {"flatten", "matmul", "reshape", "shape", "squeeze", "transpose"});
}

/// Where both operands broadcast, the result may get any layout.
bool picks_layout(const Node& node) {
  if (!is_arithmetic_node(node)) return is_convolution(node);
  return node.input(0)->shape() != node.output()->shape() && node.input(1)->shape() != node.output()->shape();
}

/// With channels last, oneDNN loses its place in a volume that has depth alone.
bool broadcasts_along_depth(const Node& node, ProgramFormat format) {
  if (!is_arithmetic_node(node) || node.output()->rank() != 5 || !may_be_one_pixel(*node.output())) return false;
  const bool is_fused_bias = format == ProgramFormat::Pir && node.op == "add" && is_stored(node.input(1)) &&
                             made_by(node.input(0), {"conv3d"}) != nullptr;
  return !is_fused_bias && node.input(0)->shape() != node.input(1)->shape();
}

/// A product takes in a reshape and a transpose before it, and then reads what they read.
Node* reshape_fused_into(const Node& product, size_t side) {
  const Node* transpose = made_by(product.input(side), {"transpose"});
  return transpose != nullptr ? made_by(transpose->input(0), {"reshape"}) : nullptr;
}

/// Values that Paddle may merge into one have the same number.
std::unordered_map<const Value*, size_t> value_numbers(const std::vector<Node*>& nodes) {
  std::unordered_map<const Value*, size_t> numbers;
  const auto number_of = [&](const Value* x) -> size_t {
    if (x == nullptr || (x->constant && (is_literal(x) || !is_float(x->dtype())))) return 0;
    return numbers.try_emplace(x, std::hash<const Value*>()(x)).first->second;
  };
  constexpr size_t kMixer = 1'000'003;
  for (const Node* node : nodes) {
    size_t operands = 0;
    // It may swap the operands of a sum or a product.
    for (const Value* x : node->inputs()) operands += number_of(x);
    const size_t number = (operands * kMixer) ^ std::hash<std::string>()(node->op);
    for (const Value* y : node->outputs()) numbers[y] = number + y->index();
  }
  return numbers;
}

/// Whether PIR always gives the node to oneDNN, whose kernels are never made to work in place.
bool only_reads(const Node& node) {
  return runs_on_onednn(node) && (is_convolution(node) || is_any(node, {"add", "concat", "global_pool", "layer_norm",
                                                                        "matmul", "mean", "multiply", "pool2d", "relu",
                                                                        "shape", "slice", "subtract", "transpose"}));
}

}  // namespace

/// A convolution picks a layout that suits the processor, and most of oneDNN's kernels pass it on. Its products assume
/// the plain one, and what a region yields loses the description of its layout.
void make_layouts_plain(Graph& graph, ProgramFormat format) {
  std::unordered_set<const Value*> reordered;
  const auto make_plain = [&](Node& node, size_t index) {
    if (reordered.contains(node.input(index))) copy_operand(node, index);
  };
  for (Node* node : graph.all_nodes()) {
    for (const Region& region : node->regions()) {
      Graph& inner = *region.graph;
      for (size_t i = 0; i < inner.outputs().size(); ++i) {
        Value* y = inner.outputs()[i];
        if (runs_on_onednn(*y->producer())) inner.set_output(i, insert(inner, nullptr, "assign", {y}, y->type));
      }
    }
    if (!runs_on_onednn(*node)) continue;
    if (node->op == "matmul") {
      for (const size_t side : {0, 1}) {
        make_plain(*node, side);
        if (Node* reshape = reshape_fused_into(*node, side)) make_plain(*reshape, 0);
      }
    } else if (node->op == "prelu") {
      // After a change of rank the description keeps stale sizes, which this kernel reads. A layer's is new.
      const Node* producer = node->input(0)->producer();
      const bool is_new = reordered.contains(node->input(0)) && (is_convolution(*producer) || producer->op == "add");
      if (producer != nullptr && runs_on_onednn(*producer) && !is_new) copy_operand(*node, 0);
    } else if (broadcasts_along_depth(*node, format)) {
      for (const size_t side : {0, 1}) make_plain(*node, side);
    } else if (node->op == "add") {
      for (const size_t side : {0, 1}) {
        if (made_by(node->input(side), {"matmul"}) != nullptr) make_plain(*node, 1 - side);
      }
    }
    const bool passes_layout_on =
        !writes_plain_layout(*node) &&
        std::ranges::any_of(node->inputs(), [&](const Value* x) { return reordered.contains(x); });
    if (!picks_layout(*node) && !passes_layout_on) continue;
    for (const Value* y : node->outputs()) reordered.insert(y);
  }
}

/// Each of Paddle's own kernels that reads a result of oneDNN gets an alias of it, which a later pass takes for
/// unshared memory and lets the kernel overwrite. Behind an assign, the readers are counted rightly.
void prevent_overwriting(Graph& graph) {
  struct Readers {
    size_t count = 0;
    bool may_write = false;
  };
  const std::vector<Node*> nodes = graph.all_nodes();
  const auto numbers = value_numbers(nodes);
  std::unordered_map<size_t, Readers> readers;
  Values results;
  for (const Node* node : nodes) {
    if (!runs_on_onednn(*node) && node->op != "gaussian") continue;
    for (Value* y : node->outputs()) {
      Readers& known = readers[numbers.at(y)];
      known.count += y->uses().size();
      known.may_write |= !std::ranges::all_of(y->uses(), [](const Use& use) { return only_reads(*use.user); });
      results.push_back(y);
    }
  }
  for (Value* y : results) {
    const auto& [count, may_write] = readers.at(numbers.at(y));
    if (count > 1 && may_write) copy_result(y);
  }
}

}  // namespace netgraft::paddle
