#include "surgery/shape_repair/doubts.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "surgery/shape_repair/common.hpp"

namespace netgraft::shape_repair {
namespace {

bool only_moves(const Node& node) { return node.is("Transpose") || is_reshaping(node); }

/// The one node that reads the elements of the first result. Null if there are more, or none.
const Node* only_reader(const Node& node) {
  const Node* reader = nullptr;
  for (const Use& use : node.output()->uses()) {
    if (use.user->is("Shape") || use.user == reader) continue;
    if (reader != nullptr || use.user->is_return()) return nullptr;
    reader = use.user;
  }
  return reader;
}

/// Follows the result through nodes that `passes`, and tests each reader with the value that it gets.
bool leads_to(const Node& start, const auto& passes, const auto& is_goal) {
  constexpr int kFurthest = 16;
  const Node* node = &start;
  for (int step = 0; step < kFurthest; ++step) {
    const Node* reader = only_reader(*node);
    if (reader == nullptr) return false;
    if (is_goal(*reader, *node->output())) return true;
    if (!passes(*reader)) return false;
    node = reader;
  }
  return false;
}

bool meets_matching_operand(const Node& start, Dim size) {
  const auto passes = [](const Node& node) {
    return is_elementwise(node) || node.is("Transpose") || node.is("Conv") || node.is("BatchNormalization");
  };
  return leads_to(start, passes, [&](const Node& node, const Value& ours) {
    if (!ours.has_rank() || (!is_broadcasting(node) && !node.is("Concat"))) return false;
    Ints axes = axis_range(0, ours.rank());
    if (node.is("Concat")) std::erase(axes, normalize_axis(node.attributes.integer("axis"), ours.rank()));
    std::erase_if(axes, [&](int64_t axis) { return ours.dim(axis) != size; });
    return !axes.empty() && std::ranges::any_of(node.inputs(), [&](const Value* other) {
      return other != &ours && other->has_rank() && other->rank() == ours.rank() &&
             permuted(other->shape(), axes) == permuted(ours.shape(), axes);
    });
  });
}

bool feeds_dense_layer(const Node& start) {
  const Value& result = *start.output();
  if (!result.has_rank() || result.rank() < 2) return false;
  const Dim features = product(std::span(result.shape()).subspan(1));
  const auto passes = [](const Node& node) { return only_moves(node) || is_elementwise(node) || node.is("Dropout"); };
  return leads_to(start, passes, [&](const Node& node, const Value& ours) {
    return (node.is("Gemm") || node.is("MatMul")) && node.input(0) == &ours && ours.has_rank() && ours.rank() == 2 &&
           ours.dim(1) == features;
  });
}

bool feeds_window(const Node& start, const auto& is_wanted) {
  const auto passes = [](const Node& node) { return node.is("Transpose") || node.is("Pad") || node.is("Cast"); };
  return leads_to(start, passes, [&](const Node& node, const Value&) {
    return (node.is("Conv") || is_pooling(node)) && is_wanted(node);
  });
}

bool is_same_padding_for(const Padding& padding, const Node& layer) {
  const auto window = window_of(layer);
  if (window) {
    for (size_t i = 0; i < window->rank(); ++i) {
      const bool pads_itself = window->pads_automatically() || window->pads[i] + window->pads[window->rank() + i] > 0;
      if (!pads_itself && padding.was_same_padding(window->extent(i), window->strides[i])) return true;
    }
  }
  return false;
}

/// The nearest nodes, up and down, as far as they are reached through element-wise work and moves.
std::vector<const Node*> surroundings(const Node& start) {
  constexpr size_t kMostNodes = 24;
  std::vector<const Node*> found{&start};
  const auto add = [&](const Node* node) {
    if (node == nullptr || node->is_return() || node->is("Constant") || found.size() == kMostNodes) return;
    if (!std::ranges::contains(found, node)) found.push_back(node);
  };
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const Node& node = *found[next];
    if (!is_elementwise(node) && !only_moves(node)) continue;
    for (const Value* input : node.inputs()) add(input != nullptr ? input->producer() : nullptr);
    for (const Use& use : node.output()->uses()) add(use.user);
  }
  return found;
}

bool is_among(double number, std::initializer_list<double> candidates) {
  return std::ranges::any_of(candidates, [&](double candidate) { return is_about(number, candidate); });
}

bool marks_gelu(const Node& node) {
  constexpr double kCubicWeight = 0.044715;
  return node.is("Erf") || std::ranges::any_of(node.inputs(), [](const Value* input) {
           return is_about(constant_scalar(input).value_or(0), kCubicWeight);
         });
}

bool is_part_of_formula(const Node& start, double number) {
  return std::ranges::any_of(surroundings(start), [&](const Node* node) {
    if (node->is("Clip")) {
      const auto bounds = clip_bounds(*node);
      return bounds == std::pair(0.0, 6.0) ? is_among(number, {3, 6, 1.0 / 6})
                                           : bounds == std::pair(0.0, 1.0) && is_among(number, {0.2, 0.5, 1.0 / 6});
    }
    if (node->is("MatMul") && node->input(0)->has_rank() && node->input(0)->rank() > 2) {
      const double depth = static_cast<double>(node->input(0)->dim(-1).constant().value_or(0));
      return is_among(number, {std::sqrt(depth), 1 / std::sqrt(depth), std::pow(depth, -0.25)});
    }
    return marks_gelu(*node) && is_among(number, {0.5, 2, 3, std::sqrt(2.0), std::sqrt(0.5)});
  });
}

bool is_cleared(const Doubt& doubt, const Node& node) {
  switch (doubt.evidence) {
    case Evidence::MatchingOperand:
      return meets_matching_operand(node, doubt.size);
    case Evidence::DenseLayer:
      return feeds_dense_layer(node);
    case Evidence::Window:
      return feeds_window(node, [](const Node&) { return true; });
    case Evidence::OtherPadding:
      return !feeds_window(node, [&](const Node& layer) { return is_same_padding_for(doubt.padding, layer); });
    case Evidence::Formula:
      return is_part_of_formula(node, doubt.number);
    case Evidence::None:
      break;
  }
  return false;
}

}  // namespace

bool Padding::was_same_padding(int64_t extent, int64_t stride) const {
  const auto fits = [&](int64_t length) {
    const int64_t total = std::max<int64_t>(extent - (length % stride == 0 ? stride : length % stride), 0);
    return first == total / 2 && last == total - first;
  };
  return stride > 1 && fits(old_size) && !(size.is_constant() && fits(size.value()));
}

std::vector<Doubt> standing_doubts(const std::vector<Doubt>& doubts, const Graph& graph) {
  std::unordered_map<const void*, std::vector<const Node*>> by_owner;
  for (const Node* node : graph.all_nodes()) {
    by_owner[node].push_back(node);
    by_owner[node->origin.get()].push_back(node);
  }
  std::vector<Doubt> standing;
  for (const Doubt& doubt : doubts) {
    const void* owner = doubt.node != nullptr ? static_cast<const void*>(doubt.node) : doubt.origin.get();
    if (owner != nullptr) {
      std::vector<const Node*> nodes = by_owner[owner];
      if (doubt.op.empty() && !nodes.empty()) nodes = {nodes.back()};
      std::erase_if(nodes, [&](const Node* node) { return !doubt.op.empty() && node->op != doubt.op; });
      const bool is_unused = nodes.empty() && (!doubt.op.empty() || doubt.evidence != Evidence::MatchingOperand);
      if (is_unused || std::ranges::any_of(nodes, [&](const Node* node) { return is_cleared(doubt, *node); })) continue;
    }
    standing.push_back(doubt);
  }
  return standing;
}

std::string describe(const std::vector<Doubt>& doubts) {
  constexpr size_t kMostListed = 12;
  Strings subjects;
  Strings lines;
  for (const Doubt& doubt : doubts) {
    if (std::ranges::contains(subjects, doubt.subject)) continue;
    if (lines.size() == kMostListed) {
      lines.emplace_back("and more");
      break;
    }
    subjects.push_back(doubt.subject);
    lines.push_back(fmt::format("{}: {}", doubt.subject, doubt.reason));
  }
  return fmt::to_string(fmt::join(lines, "\n    "));
}

}  // namespace netgraft::shape_repair
