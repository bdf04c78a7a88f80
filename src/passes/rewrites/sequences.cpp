// Sequences whose length is known. They all become a SequenceConstruct, which its readers then see through.
#include <algorithm>

#include "passes/rewrites/families.hpp"

namespace netgraft {
namespace {

/// Each edit copies the list, so a chain of them takes quadratic time.
constexpr int64_t kLongestSequence = 1024;

std::optional<Values> items_of(const Value* sequence) {
  if (sequence->produced_by("SequenceEmpty") != nullptr) return Values();
  const Node* construct = sequence->produced_by("SequenceConstruct");
  if (construct == nullptr || std::ssize(construct->inputs()) > kLongestSequence) return std::nullopt;
  return construct->inputs();
}

/// The position counted from the front, if it is known and at most `last`, which is also the default.
std::optional<int64_t> position_in(const Values& items, const Value* position, int64_t last) {
  const auto stated = position != nullptr ? constant_ints(position) : Ints{last};
  if (!stated || stated->size() != 1) return std::nullopt;
  const int64_t index = stated->front() < 0 ? stated->front() + std::ssize(items) : stated->front();
  return index >= 0 && index <= last ? std::optional(index) : std::nullopt;
}

bool insert_item(Node& node, Rewriter& r) {
  auto items = items_of(node.input(0));
  const auto index = items ? position_in(*items, node.input(2), std::ssize(*items)) : std::nullopt;
  if (!index) return false;
  items->insert(items->begin() + *index, node.required_input(1));
  return r.replace(node, r.op("SequenceConstruct", *items));
}

bool erase_item(Node& node, Rewriter& r) {
  auto items = items_of(node.input(0));
  const auto index = items ? position_in(*items, node.input(1), std::ssize(*items) - 1) : std::nullopt;
  if (!index || items->size() == 1) return false;
  items->erase(items->begin() + *index);
  return r.replace(node, r.op("SequenceConstruct", *items));
}

bool read_item(Node& node, Rewriter& r) {
  const auto items = items_of(node.input(0));
  const auto index = items ? position_in(*items, node.input(1), std::ssize(*items) - 1) : std::nullopt;
  return index && r.replace(node, (*items)[*index]);
}

bool join_items(Node& node, Rewriter& r) {
  auto items = items_of(node.input(0));
  if (!items || items->empty()) return false;
  const int64_t axis = node.attributes.integer("axis");
  if (node.attributes.flag("new_axis")) {
    for (Value*& item : *items) item = r.unsqueeze(item, {axis});
  }
  return r.replace(node, r.concat(*items, axis));
}

/// The sizes of the parts that a SplitToSequence makes.
std::optional<Ints> part_sizes(const Node& node) {
  const Value* stated = node.input(1);
  auto sizes = stated != nullptr ? constant_ints(stated) : Ints{1};
  if (!sizes || (stated != nullptr && stated->rank() == 1)) return sizes;
  if (!node.input(0)->has_rank() || sizes->size() != 1) return std::nullopt;
  const int64_t chunk = sizes->front();
  const auto total = node.input(0)->dim(node.attributes.integer("axis", 0)).constant();
  if (!total || chunk <= 0 || *total / chunk > kLongestSequence) return std::nullopt;
  sizes->assign(*total / chunk, chunk);
  if (*total % chunk != 0) sizes->push_back(*total % chunk);
  return sizes;
}

bool count_items(Node& node, Rewriter& r) {
  if (const auto items = items_of(node.input(0))) return r.replace(node, r.integer(std::ssize(*items)));
  const Node* split = node.input(0)->produced_by("SplitToSequence");
  const auto sizes = split != nullptr ? part_sizes(*split) : std::nullopt;
  return sizes && r.replace(node, r.integer(std::ssize(*sizes)));
}

bool drops_axis(const Node& split) { return split.input(1) == nullptr && !split.attributes.flag("keepdims", true); }

bool split_into_items(Node& node, Rewriter& r) {
  const auto sizes = drops_axis(node) ? std::nullopt : part_sizes(node);
  if (!sizes || sizes->empty() || std::ssize(*sizes) > kLongestSequence) return false;
  const Values items(sizes->size());
  const auto sees_through = [&](const Use& use) {
    if (use.user->is("SequenceAt")) return position_in(items, use.user->input(1), std::ssize(items) - 1).has_value();
    return use.user->is("SequenceLength") ||
           (use.user->is("ConcatFromSequence") && !use.user->attributes.flag("new_axis"));
  };
  if (!std::ranges::all_of(node.output()->uses(), sees_through)) return false;
  const Values parts = r.split(node.input(0), node.attributes.integer("axis", 0), *sizes);
  return r.replace(node, r.op("SequenceConstruct", parts));
}

/// An item of an unstacked tensor, at any position.
bool gather_item(Node& node, Rewriter& r) {
  const Node* split = node.input(0)->produced_by("SplitToSequence");
  Value* position = node.required_input(1);
  if (split == nullptr || !drops_axis(*split) || !position->has_rank() || position->rank() != 0) return false;
  return r.replace(node, r.gather(split->input(0), position, split->attributes.integer("axis", 0)));
}

}  // namespace

Rewrites sequence_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"sequences", "SequenceInsert", insert_item},
      {"sequences", "SequenceErase", erase_item},
      {"sequences", "SequenceAt", read_item},
      {"sequences", "SequenceAt", gather_item},
      {"sequences", "SequenceLength", count_items},
      {"sequences", "ConcatFromSequence", join_items},
      {"sequences", "SplitToSequence", split_into_items},
  });
  return kRewrites;
}

}  // namespace netgraft
