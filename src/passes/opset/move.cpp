// Carries every node across the steps between two opsets, and reports those that can't make it.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "builder/calls.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "onnx/definitions.hpp"
#include "onnx/io.hpp"
#include "onnx/schema.hpp"
#include "passes/opset.hpp"
#include "passes/opset/resample.hpp"
#include "passes/opset/step.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

using opset::Crossing;
using opset::Pending;

constexpr int kOldestTarget = 7;

/// What lies between two opsets for one operator.
struct Route {
  struct Leg {
    int version;
    /// Null if the step isn't in the table.
    const opset::Step* step;
  };
  /// Without the steps that change nothing.
  std::vector<Leg> legs;
  bool changes_definition = false;
};

Route plan_route(std::string_view op, int from, int to) {
  Route route;
  for (int version = std::min(from, to) + 1; version <= std::max(from, to); ++version) {
    const opset::Step* step = opset::find_step(op, version);
    if (step == nullptr && !opset::changes_at(op, version)) continue;
    route.changes_definition = true;
    if (step == nullptr || (to < from ? step->down : step->up) != opset::same) route.legs.emplace_back(version, step);
  }
  if (to < from) std::ranges::reverse(route.legs);
  return route;
}

class Mover {
 public:
  explicit Mover(int target) : target_(target) {}

  /// Returns a line for each node that is in the way. If there is one, the graph is left half moved.
  Strings move(Graph& graph, int from) {
    const std::unordered_set<const void*> idle = unused_parts(graph);
    Strings obstacles;
    for (Node* node : graph.all_nodes()) {
      try {
        move(*node, from, 0);
      } catch (const Error& error) {
        obstacles.push_back(fmt::format("{}: {}", node->describe(), error.what()));
      }
    }
    for (const Graph* inner : graph.all_graphs()) note_passed_optionals(*inner, obstacles);
    sweep(graph, idle);
    graph.free_erased();
    return obstacles;
  }

  void decompose(Node& node) {
    std::vector<Pending> pending;
    if (node.is("Resize") || node.is("GridSample")) {
      Crossing b(node, target_, target_, pending);
      (node.op == "Resize" ? opset::resize_by_gather : opset::grid_sample_by_gather)(node, b);
    }
    for (const Route::Leg& leg : plan_route(node.op, target_, kOldestTarget).legs) {
      if (!node.is_erased()) Mover(leg.version - 1).cross(node, leg, true, pending);
    }
    require(node.is_erased(), "{} can't be spelled with other operators", node.op);
    settle(pending);
  }

  void spell_as_before(Node& node, int opset) {
    std::vector<Pending> pending;
    for (const Route::Leg& leg : plan_route(node.op, target_, opset - 1).legs) {
      if (!node.is_erased()) Mover(leg.version - 1).cross(node, leg, true, pending);
    }
    settle(pending);
  }

 private:
  void settle(const std::vector<Pending>& pending) {
    for (const auto [made, opset] : pending) {
      if (!made->is_erased() && made->is_used() && opset != target_) move(*made, opset, 1);
    }
  }

  void note_passed_optionals(const Graph& graph, Strings& obstacles) const {
    if (target_ < 16) {
      for (size_t i = 0; i < graph.outputs().size(); ++i) {
        const Type::Kind kind = graph.outputs()[i]->type.kind;
        if ((kind == Type::Kind::Optional || kind == Type::Kind::OptionalSequence) && is_passed_on(graph, i)) {
          obstacles.push_back(
              fmt::format("output '{}': passing an optional on needs opset 16", graph.output_info(i).name));
        }
      }
    }
  }

  const Route& route_for(const std::string& op, int from) {
    auto& routes = routes_[from];
    auto found = routes.find(op);
    if (found == routes.end()) found = routes.emplace(op, plan_route(op, from, target_)).first;
    return found->second;
  }

  void move(Node& node, int from, int depth) {
    constexpr int kDeepestDecomposition = 24;
    ensure(depth < kDeepestDecomposition, "opset steps go round in a circle");
    if (!node.domain.empty()) return;
    const Route& route = route_for(node.op, from);
    // Translators keep a framework's bfloat16, even where the operator gets that type only in a later opset.
    const bool is_bfloat16 = node.input(0) != nullptr && node.input(0)->dtype() == DType::BFloat16;
    if (!route.changes_definition && depth == 0 && !is_bfloat16) return;
    std::vector<Pending> pending;
    for (const Route::Leg& leg : route.legs) {
      if (!node.is_erased()) cross(node, leg, target_ < from, pending);
    }
    if (!node.is_erased()) fit_types(node, pending);
    for (const auto [made, opset] : pending) {
      if (made->is_erased() || !made->is_used()) continue;
      const auto context = [&] { return fmt::format("it takes a {} node to say that, and for that", made->op); };
      if (made->op == node.op) {
        move(*made, opset, depth + 1);
      } else {
        in_context(context, [&] { move(*made, opset, depth + 1); });
      }
    }
  }

  void cross(Node& node, const Route::Leg& leg, bool down, std::vector<Pending>& pending) const {
    require(leg.step != nullptr, "netgraft doesn't know how {} changed in opset {}", node.op, leg.version);
    const opset::Carry carry = down ? leg.step->down : leg.step->up;
    if (carry == nullptr && !exists_at(node.op, leg.version - 1)) {
      require(!down, "{} needs opset {}", node.op, leg.version);
      fail("it is not ONNX's {}, which came with opset {}, but would be taken for it", node.op, leg.version);
    }
    require(carry != nullptr, "{} changed in opset {}, and has no counterpart on the other side", node.op, leg.version);
    require(node.is_standard(), "its attributes must be known when converting");
    Crossing b(node, leg.version, target_, pending);
    in_context([&] { return fmt::format("{} opset {}", down ? "before" : "from", leg.version); },
               [&] { carry(node, b); });
  }

  void fit_types(Node& node, std::vector<Pending>& pending) const {
    const auto violation = schema_violation(node, target_);
    if (!violation) return;
    Crossing b(node, target_, target_, pending);
    if (node.is_standard() && opset::compute_in_wider_type(node, b)) return;
    fail("in opset {}, {}", target_, *violation);
  }

  /// What the model held for no purpose is not this pass's to drop.
  static std::unordered_set<const void*> unused_parts(Graph& graph) {
    std::unordered_set<const void*> parts;
    for (const Graph* inner : graph.all_graphs()) {
      for (const Node* node = inner->first(); node != nullptr; node = node->next()) {
        if (!node->is_used()) parts.insert(node);
      }
      for (const Value* constant : inner->constants()) {
        if (!constant->is_used()) parts.insert(constant);
      }
    }
    return parts;
  }

  static void sweep(Graph& graph, const std::unordered_set<const void*>& spared) {
    for (Node* node = graph.last(); node != nullptr;) {
      Node* previous = node->previous();
      if (node->is_used() || spared.contains(node)) {
        for (const Region& region : node->regions()) sweep(*region.graph, spared);
      } else {
        graph.erase(*node);
      }
      node = previous;
    }
    Values kept = graph.constants();
    std::erase_if(kept, [&](const Value* constant) { return !spared.contains(constant); });
    Node& holder = *graph.add_node("", kept, 0);
    graph.erase_unused_constants();
    graph.erase(holder);
  }

  int target_;
  std::map<int, std::unordered_map<std::string, Route>> routes_;
};

Strings move_graphs(Model& model, int target) {
  const int from = model.opset();
  require(from <= newest_defined_opset(), "the model has opset {}, and netgraft knows none beyond {}", from,
          newest_defined_opset());
  Mover mover(target);
  Strings obstacles;
  for (Function& function : model.functions) {
    if (function.opsets.version() == 0) continue;
    std::ranges::move(mover.move(*function.body, function.opsets.version()), std::back_inserter(obstacles));
    function.opsets.set("", target);
  }
  if (from != 0) std::ranges::move(mover.move(*model.graph, from), std::back_inserter(obstacles));
  model.opsets.set("", target);
  if (model.ir_version != 0 && target > from) model.ir_version = std::max(model.ir_version, ir_version_for(target));
  return obstacles;
}

[[noreturn]] void refuse(int target, const Strings& obstacles) {
  std::string message = fmt::format("opset {} can't express {} of the model's nodes; choose another with --opset",
                                    target, obstacles.size());
  for (const std::string& obstacle : obstacles) message += "\n  " + obstacle;
  throw Error(message);
}

void inline_all_calls(Model& model) {
  inline_calls(model, [](const Node&) { return true; });
}

/// A function's body has no types, and may take attributes from its caller. What a step needs is then known only at
/// the calls, and so is whether the target takes their types.
bool can_keep_functions(const Model& model, int target) {
  Model trial = copy_model(model);
  if (!move_graphs(trial, target).empty()) return false;
  inline_all_calls(trial);
  return std::ranges::none_of(trial.graph->all_nodes(), [&](const Node* node) {
    return node->domain.empty() && exists_at(node->op, target) && schema_violation(*node, target);
  });
}

Strings try_to_move(Model& model, int target) {
  if (!model.functions.empty() && !can_keep_functions(model, target)) {
    log::verbose("The model's functions are inlined, to reach opset {}", target);
    inline_all_calls(model);
    const auto is_call = [&](const Node* node) { return model.callee(*node) != nullptr; };
    if (std::ranges::none_of(model.graph->all_nodes(), is_call)) model.functions.clear();
  }
  return move_graphs(model, target);
}

}  // namespace

void move_to_opset(Model& model, int opset) {
  if (opset == model.opset()) return;
  require(opset >= kOldestTarget && opset <= kNewestOpset, "opset {} is not between {} and {}", opset, kOldestTarget,
          kNewestOpset);
  if (const Strings obstacles = try_to_move(model, opset); !obstacles.empty()) refuse(opset, obstacles);
}

void decompose(Node& node) { Mover(kLoweringOpset).decompose(node); }

void spell_as_before(Node& node, int opset) { Mover(kLoweringOpset).spell_as_before(node, opset); }

void move_to_lowest_opset(Model& model, int lowest) {
  for (int opset = lowest; opset < std::min(model.opset(), kNewestOpset); ++opset) {
    Model saved = copy_model(model);
    const Strings obstacles = try_to_move(model, opset);
    if (obstacles.empty()) return;
    log::verbose("Opset {} won't do for {}", opset, obstacles.front());
    model = std::move(saved);
  }
  move_to_opset(model, std::max(lowest, std::min(model.opset(), kNewestOpset)));
}

}  // namespace netgraft
