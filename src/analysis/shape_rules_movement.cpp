#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/operands.hpp"
#include "analysis/shape_rules.hpp"
#include "platform/error.hpp"
#include "support/limits.hpp"

namespace netgraft {
namespace {

Shape sizes_from(Shape elements) {
  for (Dim& element : elements) {
    require(!element.is_constant() || element.value() >= 0, "a size of {} is not possible", element);
    element = as_size(element);
  }
  return elements;
}

Types transpose(const Node& node) {
  const Ints permutation = *permutation_of(node);
  require(std::ssize(inverse_permutation(permutation)) == node.input(0)->rank(),
          "the permutation {} doesn't fit rank {}", permutation, node.input(0)->rank());
  return shaped_like_input(node, permuted(node.input(0)->shape(), permutation));
}

/// What is left of `whole` for a reshape's -1. Cancelling factor by factor keeps sums from being multiplied out.
Dim remaining_size(Shape whole, const Shape& others) {
  Shape rest;
  for (const Dim size : others) {
    if (const auto twin = std::ranges::find(whole, size); twin != whole.end() && size != 0) {
      whole.erase(twin);
    } else {
      rest.push_back(size);
    }
  }
  return as_size(floor_div(product(whole), product(rest)));
}

Types reshape(const Node& node) {
  const Value& input = *node.required_input(0);
  auto target = elements_of(node.input(1));
  if (!target || !input.type.is_tensor()) return {};
  Shape others;
  std::vector<size_t> open;
  for (size_t i = 0; i < target->size(); ++i) {
    Dim& size = (*target)[i];
    if (size == 0 && !node.attributes.flag("allowzero")) {
      size = input.has_rank() ? input.dim(static_cast<int64_t>(i)) : Dim::unknown();
    } else if (!size.is_size()) {
      size = Dim::unknown();
      open.push_back(i);
      continue;
    }
    others.push_back(size);
  }
  if (!input.has_rank()) return shaped_like_input(node, *target);
  if (open.size() == 1) (*target)[open[0]] = remaining_size(input.shape(), others);
  const Dim before = product(input.shape());
  const Dim after = product(*target);
  if (before.is_constant() && after.is_constant() && before != after) {
    fail("shape {} can't be reshaped to {}", to_string(input.shape()), to_string(*elements_of(node.input(1))));
  }
  return shaped_like_input(node, *target);
}

Types flatten(const Node& node) {
  const std::span shape(node.input(0)->shape());
  const int64_t stated = node.attributes.integer("axis", 1);
  const int64_t axis = stated == std::ssize(shape) ? stated : normalize_axis(stated, std::ssize(shape));
  return shaped_like_input(node, {product(shape.first(axis)), product(shape.subspan(axis))});
}

/// For axes that come at run time, whose number still gives the rank. `sign` is 1 if they are added.
Types with_unknown_axes(const Node& node, int64_t sign) {
  const Value* axes = node.input(1);
  const int64_t count = axes != nullptr && axes->has_rank() ? product(axes->shape()).constant().value_or(0) : 0;
  if (count == 0) return {{node.input(0)->dtype()}};
  require_rank(count);
  const int64_t rank = node.input(0)->rank() + (sign * count);
  require(rank >= 0, "it has more axes than its input");
  return {{node.input(0)->dtype(), unknown_shape(rank)}};
}

Types squeeze(const Node& node) {
  const auto axes = unit_axes(node);
  if (!axes) return with_unknown_axes(node, -1);
  Shape shape;
  for (int64_t axis = 0; axis < node.input(0)->rank(); ++axis) {
    const Dim size = node.input(0)->dim(axis);
    if (!std::ranges::contains(*axes, axis)) {
      shape.push_back(size);
    } else {
      require(!size.is_constant() || size == 1, "axis {} has size {}, so it can't be squeezed", axis, size);
    }
  }
  return shaped_like_input(node, shape);
}

Types unsqueeze(const Node& node) {
  const auto axes = unit_axes(node);
  if (!axes) return with_unknown_axes(node, 1);
  Shape shape = node.input(0)->shape();
  for (const int64_t axis : *axes) {
    require(axis <= std::ssize(shape), "an axis is listed twice");
    shape.insert(shape.begin() + axis, 1);
  }
  return shaped_like_input(node, shape);
}

Types concat(const Node& node) {
  std::optional<Shape> shape;
  bool complete = true;
  int64_t axis = 0;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value& part = *node.required_input(i);
    complete = complete && part.has_rank();
    if (!part.has_rank()) continue;
    if (!shape) {
      shape = part.shape();
      axis = normalize_axis(node.attributes.integer("axis"), part.rank());
      continue;
    }
    require(part.rank() == std::ssize(*shape), "its inputs have ranks {} and {}", shape->size(), part.rank());
    for (int64_t k = 0; k < part.rank(); ++k) {
      (*shape)[k] = k == axis ? (*shape)[k] + part.dim(k) : unify((*shape)[k], part.dim(k));
    }
  }
  if (!shape) return {};
  if (!complete) (*shape)[axis] = Dim::unknown();
  return shaped_like_input(node, *shape);
}

Types split(const Node& node) {
  const Value& input = *node.input(0);
  const int64_t axis = normalize_axis(node.attributes.integer("axis", 0), input.rank());
  const auto parts = static_cast<int64_t>(node.output_count());
  Shape sizes = to_shape(node.attributes.ints("split", {}));
  if (const auto constant = constant_ints(node.input(1))) {
    sizes = sizes_from(to_shape(*constant));
  } else if (const auto tracked = elements_of(node.input(1))) {
    sizes = sizes_from(*tracked);
  } else if (node.input(1) != nullptr) {
    sizes.resize(parts);
    std::ranges::generate(sizes, Dim::unknown);
  }
  if (sizes.empty() && parts > 0) {
    const bool uneven = node.attributes.has("num_outputs");
    sizes.assign(parts, (uneven ? ceil_div(input.dim(axis), parts) : floor_div(input.dim(axis), parts)));
    if (uneven) sizes.back() = as_size(input.dim(axis) - (sizes.front() * (parts - 1)));
  }
  require(std::ssize(sizes) == parts, "{} sizes don't fit {} outputs", sizes.size(), parts);
  const Dim total = std::ranges::fold_left(sizes, Dim(), std::plus());
  require(!total.is_constant() || !input.dim(axis).is_constant() || total == input.dim(axis),
          "parts of {} don't add up to size {}", to_string(sizes), input.dim(axis));
  Types types(parts, input.type);
  for (int64_t i = 0; i < parts; ++i) (*types[i].shape)[axis] = sizes[i];
  return types;
}

Types slice(const Node& node) {
  Shape shape = node.input(0)->shape();
  const auto ranges = slice_ranges(node);
  if (!ranges) return shaped_like_input(node, unknown_shape(std::ssize(shape)));
  for (const SliceRange& range : *ranges) shape[range.axis] = resolve(range, shape[range.axis]).second;
  return shaped_like_input(node, shape);
}

Types gather(const Node& node) {
  Shape shape = node.input(0)->shape();
  const auto position = shape.begin() + normalize_axis(node.attributes.integer("axis", 0), std::ssize(shape));
  shape.insert(shape.erase(position), node.input(1)->shape().begin(), node.input(1)->shape().end());
  return shaped_like_input(node, shape);
}

Types expand(const Node& node) {
  const auto target = elements_of(node.input(1));
  if (!target) return {};
  return shaped_like_input(node, broadcast(node.input(0)->shape(), sizes_from(*target)));
}

Types tile(const Node& node) {
  Shape shape = node.input(0)->shape();
  const Shape repeats = sizes_from(elements_of(node.input(1)).value_or(unknown_shape(std::ssize(shape))));
  require(repeats.size() == shape.size(), "{} repeats don't fit rank {}", repeats.size(), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * repeats[i];
  return shaped_like_input(node, shape);
}

Types pad(const Node& node) {
  Shape shape = node.input(0)->shape();
  const auto pads = pads_of(node);
  if (!pads) return shaped_like_input(node, unknown_shape(std::ssize(shape)));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + (*pads)[i] + (*pads)[shape.size() + i];
  return shaped_like_input(node, sizes_from(shape));
}

Types shape(const Node& node) {
  const Value& input = *node.required_input(0);
  if (!input.has_rank()) return {{DType::Int64, unknown_shape(1)}};
  const auto [first, last] = shape_span(node);
  return {{DType::Int64, Shape{last - first}}};
}

Types constant_of_shape(const Node& node) {
  const auto sizes = elements_of(node.input(0));
  if (!sizes) return {};
  return {{fill_value(node).dtype(), sizes_from(*sizes)}};
}

Types range(const Node& node) {
  const auto start = elements_of(node.input(0));
  const auto limit = elements_of(node.input(1));
  const auto delta = constant_ints(node.input(2));
  if (!start || !limit || !delta || start->size() * limit->size() * delta->size() != 1 || delta->front() == 0)
    return {};
  const Dim sign = delta->front() > 0 ? 1 : -1;
  const Dim length = maximum((limit->front() - start->front()) * sign, 0);
  return shaped_like_input(node, {as_size(ceil_div(length, sign * delta->front()))});
}

Types move_blocks(const Node& node) {
  const Shape& in = node.input(0)->shape();
  const Dim block = node.attributes.integer("blocksize");
  require(in.size() == 4 && block.value() > 0, "it needs rank 4 and a positive block size");
  if (node.op == "DepthToSpace") {
    return shaped_like_input(node, {in[0], floor_div(in[1], block * block), in[2] * block, in[3] * block});
  }
  return shaped_like_input(node, {in[0], in[1] * block * block, floor_div(in[2], block), floor_div(in[3], block)});
}

Types top_k(const Node& node) {
  Shape shape = node.input(0)->shape();
  const auto k = node.input(1) != nullptr ? elements_of(node.input(1)) : Shape{node.attributes.integer("k")};
  if (!k || k->size() != 1) return {};
  shape[normalize_axis(node.attributes.integer("axis", -1), std::ssize(shape))] = as_size(k->front());
  return {{node.input(0)->dtype(), shape}, {DType::Int64, shape}};
}

}  // namespace

std::span<const ShapeRule> movement_shape_rules() {
  static constexpr auto kRules = std::to_array<ShapeRule>({
      {"Concat", concat, 0},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", move_blocks},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Gather", gather, 2},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape, 0},
      {"Shape", shape, 0},
      {"Slice", slice},
      {"SpaceToDepth", move_blocks},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"TopK", top_k},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  });
  return kRules;
}

}  // namespace netgraft
