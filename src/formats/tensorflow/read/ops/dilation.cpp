// Finds dilated convolutions between SpaceToBatch and BatchToSpace.
#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/traits.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/blocks.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

/// How many nodes are searched between a SpaceToBatch and its BatchToSpace.
constexpr size_t kLongestDetour = 32;

/// The operand that carries the image through a node, given a way to tell weights.
const Value* image_operand(const Node& node, const auto& is_constant) {
  const auto found =
      std::ranges::find_if(node.inputs(), [&](const Value* x) { return x != nullptr && !is_constant(x); });
  return found == node.inputs().end() ? nullptr : *found;
}

const Node* preceding_space_to_batch(const Context& c) {
  const Value* value = c.source().input(0);
  for (size_t steps = 0; value != nullptr && value->producer() != nullptr && steps < kLongestDetour; ++steps) {
    const Node& node = *value->producer();
    if (node.op.starts_with("SpaceToBatch")) return &node;
    value = image_operand(node, [&](const Value* x) { return c.lowered(x)->constant.has_value(); });
  }
  return nullptr;
}

bool is_weight(const Value* x) { return x->constant.has_value(); }

/// The ONNX nodes that lead from `first` to `last`, in order.
std::optional<std::vector<const Node*>> path_between(const Value* first, const Value* last) {
  std::vector<const Node*> path;
  for (const Value* value = last; value != first; value = image_operand(*path.back(), is_weight)) {
    if (value == nullptr || value->producer() == nullptr || path.size() == kLongestDetour) return std::nullopt;
    path.push_back(value->producer());
  }
  std::ranges::reverse(path);
  return path;
}

bool moves_axes(const Node* node) { return node->is("Transpose") || node->is("Squeeze") || node->is("Unsqueeze"); }

/// Repeats on the whole image what was done to its blocks. A convolution of the blocks is a dilated one of the image,
/// and as long as nothing tells one position from another, the crops can be taken off the padding beforehand.
class WholeImage {
 public:
  WholeImage(Builder& b, const Blocks& split, const Blocks& joined, bool convolves_first) : b_(b), x_(split.x) {
    const int64_t rank = x_->rank();
    const Shape paddings = elements_of(split.margins).value_or(unknown_shape(2 * rank));
    const Shape crops = elements_of(joined.margins).value_or(unknown_shape(2 * rank));
    Value* net = b.sub(split.margins, joined.margins);
    Ints pads = constant_ints(net).value_or(Ints{-1});
    if (!convolves_first || std::ranges::min(pads) < 0) {
      x_ = pad_or_crop(b, x_, net);
      pads.assign(2 * rank, 0);
    }
    for (int64_t i = 0; i < rank; ++i) {
      const bool has_margin = paddings[i] != 0 || paddings[rank + i] != 0 || crops[i] != 0 || crops[rank + i] != 0;
      const bool changes = i == 0 || split.sizes[i] != 1 || has_margin;
      axes_.push_back({changes ? i : kUnchanged, split.sizes[i], pads[i], pads[rank + i]});
    }
    first_places_ = places();
  }

  /// Returns whether that is exact.
  bool repeat(const Node& node) {
    Attributes attributes = node.attributes;
    const bool exact = moves_axes(&node) ? follow_axes(node)
                       : node.is("Conv") ? dilate(node, attributes)
                                         : is_uniform(node);
    if (!exact || axes_.empty() || axes_[0].place != 0) return false;
    Values inputs = node.inputs();
    *std::ranges::find(inputs, image_operand(node, is_weight)) = x_;
    x_ = b_.op(node.op, inputs, attributes);
    return true;
  }

  /// Null unless the axes are back where they were.
  Value* result() const { return places() == first_places_ ? x_ : nullptr; }

 private:
  static constexpr int64_t kUnchanged = -1;
  struct Axis {
    int64_t place = kUnchanged;  ///< Where it was at first, if the detour changed its size.
    int64_t block = 1;
    int64_t pad_before = 0;  ///< What is still to be applied.
    int64_t pad_after = 0;
  };

  Ints places() const {
    Ints result;
    for (const Axis& axis : axes_) result.push_back(axis.place);
    return result;
  }

  bool follow_axes(const Node& node) {
    const auto listed = node.is("Transpose") ? permutation_of(node) : unit_axes(node);
    if (!listed || is_weight(node.input(0))) return false;
    if (node.is("Transpose")) {
      axes_ = permuted(axes_, *listed);
    } else if (node.is("Unsqueeze")) {
      for (const int64_t axis : *listed) axes_.emplace(axes_.begin() + axis);
    } else {
      for (const int64_t axis : *listed | std::views::reverse) {
        if (axes_[axis].place != kUnchanged) return false;
        axes_.erase(axes_.begin() + axis);
      }
    }
    return true;
  }

  bool dilate(const Node& conv, Attributes& attributes) {
    auto window = window_of(conv);
    if (!window || window->pads_automatically() || is_weight(conv.input(0)) || axes_[1].place != kUnchanged)
      return false;
    for (size_t i = 0; i < window->rank(); ++i) {
      Axis& axis = axes_[2 + i];
      if (axis.place == kUnchanged) continue;
      if (window->strides[i] != 1 || window->pads[i] != 0 || window->pads[window->rank() + i] != 0) return false;
      if (window->kernel[i] != 1) window->dilations[i] *= axis.block;
      window->pads[i] = std::exchange(axis.pad_before, 0);
      window->pads[window->rank() + i] = std::exchange(axis.pad_after, 0);
    }
    for (const Attribute& attribute : attributes_of(*window)) attributes.set(attribute);
    return true;
  }

  /// Whether the node does the same at every position of the changed axes.
  bool is_uniform(const Node& node) const {
    if (node.is("BatchNormalization")) return !is_weight(node.input(0)) && axes_[1].place == kUnchanged;
    const auto is_constant_along_changed_axes = [&](const Value* operand) {
      if (operand == nullptr) return true;
      if (!operand->has_rank() || operand->rank() > std::ssize(axes_)) return false;
      return std::ranges::equal(operand->shape(), std::span(axes_).last(operand->rank()),
                                [](Dim size, const Axis& axis) { return size == 1 || axis.place == kUnchanged; });
    };
    Values others = node.inputs();
    others.erase(std::ranges::find(others, image_operand(node, is_weight)));
    return is_elementwise(node) && std::ranges::all_of(others, is_constant_along_changed_axes);
  }

  Builder& b_;
  Value* x_;
  std::vector<Axis> axes_;
  Ints first_places_;
};

}  // namespace

Value* as_dilated_convolution(Context& c, const Blocks& joined) {
  const Node* source = preceding_space_to_batch(c);
  if (source == nullptr) return nullptr;
  const Blocks split = blocks_of(c, *source);
  const auto path = path_between(c.lowered(source->output()), joined.x);
  if (!path || split.sizes != joined.sizes) return nullptr;
  const auto first_work = std::ranges::find_if_not(*path, moves_axes);
  WholeImage image(c, split, joined, first_work != path->end() && (*first_work)->is("Conv"));
  return std::ranges::all_of(*path, [&](const Node* node) { return image.repeat(*node); }) ? image.result() : nullptr;
}

}  // namespace netgraft::tensorflow
