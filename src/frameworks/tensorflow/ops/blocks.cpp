// Operators that move blocks of pixels to the batch or the channels, and back.
#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "analysis/traits.hpp"
#include "frameworks/tensorflow/ops/families.hpp"
#include "frameworks/tensorflow/ops/layers.hpp"
#include "lowering/indexing.hpp"

namespace netgraft::tensorflow {
namespace {

/// How many nodes are searched between a SpaceToBatch and its BatchToSpace.
constexpr size_t kLongestDetour = 32;

template <OpName op>
Outputs move_depth(Context& c) {
  const DataFormat format = data_format(c, 4);
  Value* x = format.to_onnx(c, exactly_as_float(c, c.input(0)));
  Value* y = c.op(op.view(), {x}, {{"blocksize", c.int_attr("block_size")}});
  return c.cast(format.from_onnx(c, y), c.input(0)->dtype());
}

/// The operands of any SpaceToBatch or BatchToSpace, with an entry for every axis.
struct Blocks {
  Value* x;
  Ints sizes;
  /// The paddings or crops, as int64: all the begins, then all the ends.
  Value* margins;
};

Blocks blocks_of(Context& c, const Node& node) {
  Value* x = c.lowered(node.required_input(0));
  const bool general = node.op.ends_with("ND");
  const auto sizes =
      general ? constant_ints(c.lowered(node.required_input(1))) : Ints(2, node.attributes.integer("block_size"));
  require(sizes.has_value(), "its block shape must be known when converting");
  const int64_t count = std::ssize(*sizes);
  require(count < x->rank() && std::ranges::all_of(
                                   *sizes, [](int64_t size) { return size > 0; }),
          "block shape {} doesn't fit shape {}", to_string(to_shape(*sizes)), to_string(x->shape()));
  Blocks blocks{.x = x, .sizes = Ints(x->rank(), 1)};
  std::ranges::copy(*sizes, blocks.sizes.begin() + 1);

  Ints order(2 * x->rank(), 2 * count);
  for (int64_t i = 0; i < 2 * count; ++i) order[(i % 2 * x->rank()) + 1 + (i / 2)] = i;
  Value* pairs = c.reshape(c.cast(c.lowered(node.required_input(general ? 2 : 1)), DType::Int64), {2 * count});
  blocks.margins = c.gather(c.concat({pairs, c.ints({0})}, 0), c.ints(order));
  return blocks;
}

/// Pads by the positive amounts and crops by the negative ones, each known amount in the form that runtimes prefer.
Value* pad_or_crop(Builder& b, Value* x, Value* amounts) {
  auto pads = constant_ints(amounts);
  if (!pads) return b.op("Pad", {x, amounts});
  std::vector<SliceRange> crops;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const int64_t before = std::min<int64_t>((*pads)[axis], 0);
    const int64_t after = std::min<int64_t>((*pads)[x->rank() + axis], 0);
    if (before != 0 || after != 0) crops.push_back({axis, -before, after == 0 ? INT64_MAX : after});
  }
  for (int64_t& amount : *pads) amount = std::max<int64_t>(amount, 0);
  return b.slice(b.pad(x, *pads), crops);
}

/// The shape [block..., batch, rest...] that lists blocks first, and its transpose that has each block after its axis.
struct Interleaving {
  explicit Interleaving(const Ints& sizes) {
    for (const int64_t size : sizes) {
      if (size != 1) blocks.push_back(size);
    }
    int64_t next_block = 0;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      permutation.push_back(std::ssize(blocks) + axis);
      if (sizes[axis] != 1) permutation.push_back(next_block++);
    }
    batch_factor.assign(sizes.size(), 1);
    batch_factor[0] = element_count(blocks);
  }
  Ints blocks;
  Ints permutation;
  Ints batch_factor;
};

Outputs space_to_batch(Context& c) {
  c.ignore("block_size");  // blocks_of() reads it.
  const Blocks blocks = blocks_of(c, c.source());
  const Interleaving order(blocks.sizes);
  Value* x = pad_or_crop(c, blocks.x, blocks.margins);
  if (order.blocks.empty()) return x;
  Value* coarse = c.div(c.shape_of(x), c.ints(blocks.sizes));
  x = reshape_to(c, x, c.gather(c.concat({c.ints(order.blocks), coarse}, 0), c.ints(order.permutation)));
  x = c.transpose(x, inverse_permutation(order.permutation));
  return reshape_to(c, x, c.mul(coarse, c.ints(order.batch_factor)));
}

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

/// TensorFlow writes a dilated convolution as SpaceToBatch, a plain one, and BatchToSpace. Null for anything else.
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

Outputs batch_to_space(Context& c) {
  c.ignore("block_size");  // blocks_of() reads it.
  const Blocks blocks = blocks_of(c, c.source());
  if (Value* dilated = as_dilated_convolution(c, blocks)) return dilated;
  const Interleaving order(blocks.sizes);
  Value* x = blocks.x;
  if (!order.blocks.empty()) {
    Value* coarse = c.div(c.shape_of(x), c.ints(order.batch_factor));
    x = c.transpose(reshape_to(c, x, c.concat({c.ints(order.blocks), coarse}, 0)), order.permutation);
    x = reshape_to(c, x, c.mul(coarse, c.ints(blocks.sizes)));
  }
  return pad_or_crop(c, x, c.mul(blocks.margins, c.integer(-1)));
}

constexpr auto kTranslators = std::to_array<Translator>({
    {"BatchToSpace", batch_to_space},
    {"BatchToSpaceND", batch_to_space},
    {"DepthToSpace", move_depth<"DepthToSpace">},
    {"SpaceToBatch", space_to_batch},
    {"SpaceToBatchND", space_to_batch},
    {"SpaceToDepth", move_depth<"SpaceToDepth">},
});

}  // namespace

Family block_ops() { return kTranslators; }

}  // namespace netgraft::tensorflow
