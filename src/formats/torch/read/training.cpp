#include "formats/torch/read/training.hpp"

#include <algorithm>
#include <ranges>

#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "support/muted.hpp"

namespace netgraft::torch {
namespace {

constexpr std::string_view kTrainingAdvice =
    "Add --training-mode eval to convert it as after eval(), or --training-mode keep for what the file computes as it "
    "is";

/// Walks two graphs side by side.
class GraphComparison {
 public:
  /// Where they first differ, in the terms of `saved`. Empty if they compute the same in the same way.
  std::string difference(const Graph& saved, const Graph& other) {
    for (const auto& [input, twin] : std::views::zip(saved.inputs(), other.inputs())) twins_[input] = twin;
    const Node* twin = other.first();
    for (const Node* node = saved.first(); node != nullptr; node = node->next(), twin = twin->next()) {
      if (twin == nullptr || !are_alike(*node, *twin)) return node->describe();
      for (const auto& [region, other_region] : std::views::zip(node->regions(), twin->regions())) {
        if (std::string place = difference(*region.graph, *other_region.graph); !place.empty()) return place;
      }
      for (size_t i = 0; i < node->output_count(); ++i) twins_[node->output(i)] = twin->output(i);
    }
    if (twin != nullptr) return twin->describe();
    const bool ends_alike =
        saved.inputs().size() == other.inputs().size() && are_same(saved.outputs(), other.outputs());
    return ends_alike ? "" : "what it returns";
  }

 private:
  bool are_alike(const Node& node, const Node& twin) {
    return node.op == twin.op && node.domain == twin.domain && node.attributes == twin.attributes &&
           node.output_count() == twin.output_count() && are_same(node.inputs(), twin.inputs());
  }

  bool are_same(const Values& values, const Values& others) {
    return std::ranges::equal(values, others, [&](const Value* value, Value* other) {
      if (value == nullptr || other == nullptr) return value == other;
      if (twins_.contains(value) && twins_.at(value) == other) return true;
      if (!value->constant || value->constant != other->constant) return false;
      twins_[value] = other;
      return true;
    });
  }

  ValueMap twins_;
};

}  // namespace

void require_mode_is_irrelevant(const Model& after_eval, const std::function<Model()>& evaluate_as_saved) {
  Model saved;
  try {
    const log::Muted quiet;
    saved = evaluate_as_saved();
  } catch (const Error& error) {
    fail(
        "it was saved in training mode, in which it can't be converted; add --training-mode eval to convert it as "
        "after eval(). In training mode: {}",
        error.what());
  }
  const std::string place = GraphComparison().difference(*saved.graph, *after_eval.graph);
  require(place.empty(), "{} is in training mode, and would differ after eval(). {}", place, kTrainingAdvice);
}

}  // namespace netgraft::torch
