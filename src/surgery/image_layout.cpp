#include "surgery/image_layout.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "builder/builder.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using enum ImageLayout;

bool is_image(const Value* value) {
  return value != nullptr && value->type.is_tensor() && value->has_rank() && value->rank() == 4;
}

bool keeps_axes(const Node& node) {
  return is_elementwise(node) || is_reduction(node) || (has_trait(node, Trait::KeepsAxes));
}

bool works_channels_first(const Node& node) { return has_trait(node, Trait::ChannelsFirst); }

/// The verdict of the nearest node that cares, looking downstream or upstream.
std::optional<ImageLayout> layout_by_use(const Value& start, bool downstream) {
  const Ints telling = downstream ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1};
  std::deque<const Value*> waiting{&start};
  std::unordered_set<const Node*> seen;
  for (; !waiting.empty(); waiting.pop_front()) {
    std::vector<const Node*> neighbours;
    if (!downstream && waiting.front()->producer() != nullptr) neighbours.push_back(waiting.front()->producer());
    for (const Use& use : downstream ? waiting.front()->uses() : std::span<const Use>()) neighbours.push_back(use.user);
    for (const Node* node : neighbours) {
      if (works_channels_first(*node)) return ChannelsFirst;
      if (node->is("Transpose") && node->attributes.ints("perm", {}) == telling) return ChannelsLast;
      if (!keeps_axes(*node) || !seen.insert(node).second) continue;
      std::ranges::copy_if(downstream ? node->outputs() : node->inputs(), std::back_inserter(waiting), is_image);
    }
  }
  return std::nullopt;
}

std::optional<ImageLayout> layout_by_shape(const Shape& shape) {
  const auto likeness = [&](size_t channels, size_t height) {
    if (!shape[channels].is_constant()) return 0;
    const bool open = !shape[height].is_constant() && !shape[height + 1].is_constant();
    const int64_t count = shape[channels].value();
    return (open ? 4 : 0) + (count <= 4 ? 2 : 0) + (shape[height] == shape[height + 1] ? 1 : 0);
  };
  const int lead = likeness(3, 1) - likeness(1, 2);
  return lead == 0 ? std::nullopt : std::optional(lead > 0 ? ChannelsLast : ChannelsFirst);
}

std::string turn_input(Model& model, Value* input, ImageLayout wanted = ChannelsFirst) {
  const std::vector<Use> uses(input->uses().begin(), input->uses().end());
  input->type.shape = permuted(input->shape(), permutation_to(wanted));
  input->extras.clear();
  Value* as_before = Builder(*model.graph, model.opset(), model.graph->first())
                         .transpose(input, inverse_permutation(permutation_to(wanted)));
  for (const Use& use : uses) use.user->set_input(use.index, as_before);
  return input->name;
}

std::string turn_output(Model& model, size_t index, ImageLayout wanted = ChannelsFirst) {
  Graph& graph = *model.graph;
  graph.set_output(index, Builder(graph, model.opset()).transpose(graph.outputs()[index], permutation_to(wanted)));
  GraphOutput& info = graph.output_info(index);
  info = {.name = info.name};
  return info.name;
}

}  // namespace

std::optional<ImageLayout> layout_of_input(const Value& input) {
  return layout_by_use(input, true).or_else([&] { return layout_by_shape(input.shape()); });
}

std::optional<ImageLayout> layout_of_picture(const Shape& shape) {
  const auto few = [&](size_t axis) { return shape[axis].is_constant() && shape[axis].value() <= 4; };
  if (few(2) || few(1) == few(3)) return std::nullopt;
  return few(3) ? ChannelsLast : ChannelsFirst;
}

Strings turn_interface(Model& model, ImageLayout wanted) {
  Strings turned;
  Graph& graph = *model.graph;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (!is_image(output)) continue;
    const GraphOutput& info = graph.output_info(i);
    const auto layout = layout_by_use(*output, false);
    if (!layout) log::warning("The output '{}' keeps its layout, as nothing shows that it is an image", info.name);
    if (layout && layout != wanted) turned.push_back(turn_output(model, i, wanted));
  }
  for (Value* input : graph.inputs()) {
    if (!is_image(input) || input->default_value) continue;
    const auto layout = layout_of_input(*input);
    require(layout.has_value(),
            "it is not clear whether the input '{}' of shape {} is NHWC or NCHW, so --layout can't be applied",
            input->name, to_string(input->shape()));
    if (layout != wanted) turned.push_back(turn_input(model, input, wanted));
  }
  return turned;
}

std::string make_channels_first(Model& model, const std::string& name) {
  const Graph& graph = *model.graph;
  const auto is_meant = [&](const std::string& full, const Value* value) {
    if (!goes_by(full, name)) return false;
    require(is_image(value), "'{}' is {}, and only a tensor of rank 4 can be made NCHW", name, value->type.to_string());
    return true;
  };
  for (Value* input : graph.inputs()) {
    if (is_meant(input->name, input)) return turn_input(model, input);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (is_meant(graph.output_info(i).name, graph.outputs()[i])) return turn_output(model, i);
  }
  fail("--as-nchw names '{}', which is neither an input nor an output", name);
}

}  // namespace netgraft
