#include "formats/tflite/write/shuffles.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "builder/builder.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "ir/edit.hpp"

namespace netgraft::tflite {
namespace {

struct Channel {
  Value* source;
  int64_t index;
};
using Channels = std::vector<Channel>;

bool has_channels(const Value* x) {
  constexpr int64_t kMostChannels = 1 << 12;
  return x->has_rank() && x->rank() >= 3 && x->dim(1).constant() > 0 && x->dim(1).value() <= kMostChannels;
}

bool works_on_channels(const Node& node) {
  return std::ranges::all_of(node.outputs(), has_channels) && has_channels(node.input(0)) &&
         normalize_axis(node.attributes.integer("axis", 0), node.input(0)->rank()) == 1;
}

class ShuffleAbsorber {
 public:
  ShuffleAbsorber(Graph& graph, int opset) : graph_(graph), opset_(opset), sensitivity_(graph) {}

  void run() {
    const std::vector<Node*> nodes = graph_.all_nodes();
    for (const Node* node : nodes) trace(*node);
    Values read;
    for (const Node* node : nodes) {
      for (Value* x : node->outputs()) {
        const auto leaves_trace = [&](const Use& use) { return !is_traced(*use.user); };
        if (origins_.contains(x) && std::ranges::any_of(x->uses(), leaves_trace)) read.push_back(x);
      }
    }
    for (Value* x : read) rebuild(x);
    erase_dead_code(graph_);
  }

 private:
  bool is_traced(const Node& node) const { return node.output_count() > 0 && origins_.contains(node.output(0)); }

  Channels channels_of(Value* x) const {
    if (origins_.contains(x)) return origins_.at(x);
    Channels channels;
    for (int64_t index = 0; index < x->dim(1).value(); ++index) channels.push_back({x, index});
    return channels;
  }

  void trace(const Node& node) {
    if ((!node.is("Gather") && !node.is("Concat") && !node.is("Split")) || !works_on_channels(node)) return;
    Channels channels;
    if (node.is("Gather")) {
      const Channels all = channels_of(node.input(0));
      const auto order =
          node.input(1)->has_rank() && node.input(1)->rank() == 1 ? constant_ints(node.input(1)) : std::nullopt;
      if (!order) return;
      Ints sorted = *order;
      std::ranges::sort(sorted);
      if (sorted != axis_range(0, std::ssize(all))) return;
      for (const int64_t index : *order) channels.push_back(all[index]);
    } else if (std::ranges::none_of(node.inputs(), [&](const Value* x) { return origins_.contains(x); })) {
      return;
    } else if (node.is("Split")) {
      channels = channels_of(node.input(0));
    } else {
      if (!std::ranges::all_of(node.inputs(), has_channels)) return;
      for (Value* part : node.inputs()) std::ranges::copy(channels_of(part), std::back_inserter(channels));
    }
    int64_t total = 0;
    for (const Value* y : node.outputs()) total += y->dim(1).value();
    if (total != std::ssize(channels)) return;
    auto next = channels.begin();
    for (const Value* y : node.outputs()) {
      origins_[y] = Channels(next, next + y->dim(1).value());
      next += y->dim(1).value();
    }
  }

  /// The places of the channels: source by source, and each source's in its own order.
  static Ints natural_order(const Channels& channels) {
    std::unordered_map<const Value*, size_t> numbers;
    for (const Channel& channel : channels) numbers.emplace(channel.source, numbers.size());
    Ints order = axis_range(0, std::ssize(channels));
    std::ranges::stable_sort(
        order, {}, [&](int64_t place) { return std::pair(numbers.at(channels[place].source), channels[place].index); });
    return order;
  }

  /// The terms of its sums change places.
  bool takes_any_order(const Node& node, const Value* x) const {
    return node.is("Conv") && node.input(0) == x && node.attributes.integer("group", 1) == 1 &&
           node.input(1)->constant && node.input(1)->has_one_use() && sensitivity_.may_move(node.output());
  }

  void rebuild(Value* x) {
    const Channels& channels = origins_.at(x);
    const Ints order = natural_order(channels);
    // Each slice by its first channel and its length.
    std::vector<std::pair<Channel, int64_t>> slices;
    for (const int64_t place : order) {
      const Channel& channel = channels[place];
      const bool continues = !slices.empty() && slices.back().first.source == channel.source &&
                             slices.back().first.index + slices.back().second == channel.index;
      if (!continues) slices.emplace_back(channel, 0);
      ++slices.back().second;
    }
    if (slices.size() > kMostMicroParts) return;

    Builder b = Builder::before(*x->producer(), opset_);
    Values parts;
    for (const auto& [first, length] : slices) {
      const bool is_whole = first.source->dim(1) == length;
      parts.push_back(is_whole ? first.source : b.slice(first.source, 1, first.index, first.index + length));
    }
    Value* unshuffled = parts.size() == 1 ? parts[0] : b.concat(parts, 1);
    for (const Use use : std::ranges::to<std::vector>(x->uses())) {
      Node& reader = *use.user;
      if (takes_any_order(reader, x)) {
        reader.set_input(1, Builder::before(reader, opset_).gather(reader.input(1), b.ints(order), 1));
      } else if (!reader.is("Shape")) {
        continue;
      }
      reader.set_input(0, unshuffled);
    }
    hand_over(x, b.gather(unshuffled, b.ints(inverse_permutation(order)), 1));
  }

  Graph& graph_;
  int opset_;
  Sensitivity sensitivity_;
  /// For the tensors that hold shuffled channels. No source is among them.
  std::unordered_map<const Value*, Channels> origins_;
};

}  // namespace

void absorb_shuffles(Graph& graph, int opset) { ShuffleAbsorber(graph, opset).run(); }

}  // namespace netgraft::tflite
