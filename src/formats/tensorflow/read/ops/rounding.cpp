#include "formats/tensorflow/read/ops/rounding.hpp"

#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"

namespace netgraft::tensorflow {
namespace {

bool rounds(const Node& node) {
  const std::string& op = node.op;
  if (op == "Cast") return is_integer(node.attributes.dtype("DstT", DType::Float32));
  return op.starts_with("FakeQuant") || op.starts_with("QuantizeAndDequantize") || op == "Round" || op == "Rint" ||
         op == "Floor" || op == "Ceil";
}

/// Whether each element of the result follows from one element of an operand, or of each operand.
bool passes_elements_on(const Node& node) {
  constexpr auto kPassing = std::to_array<std::string_view>(
      {"Add",          "AddV2",        "Cast",    "ClipByValue", "ConcatV2", "EnsureShape", "ExpandDims",
       "Identity",     "Maximum",      "MaxPool", "Minimum",     "Mul",      "Pack",        "Pad",
       "PadV2",        "RealDiv",      "Relu",    "Relu6",       "Reshape",  "Slice",       "Squeeze",
       "StopGradient", "StridedSlice", "Sub",     "Transpose"});
  return std::ranges::contains(kPassing, node.op);
}

/// The sum of each window of a padded image, from the first element to the last.
Value* window_sums(Builder& b, Value* x, const Window& window) {
  const int64_t rank = std::ssize(window.kernel);
  // From [N, C, ...] to [N, C, windows, kernel, windows, kernel...], and then the kernel's axes go last.
  Ints kernel_axes;
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t axis = 2 + (2 * i);
    Value* places = window_places(b, size_of(b, x, axis), b.integer(window.kernel[i]), b.integer(window.strides[i]));
    x = b.gather(x, places, axis);
    kernel_axes.push_back(axis + 1);
  }
  const int64_t last = 2 + rank;
  x = merge_axes(b, with_axes_last(b, x, kernel_axes), last, last + rank);
  return b.gather(b.op("CumSum", {x, b.integer(last)}), b.integer(element_count(window.kernel) - 1), last);
}

/// The same from a strided slice for each element of the kernel, which is faster while they are few.
Value* sums_of_slices(Builder& b, Value* x, const Window& window) {
  Values terms{x};
  for (int64_t i = 0; i < std::ssize(window.kernel); ++i) {
    Values finer;
    for (Value* term : terms) {
      for (int64_t offset = 0; offset < window.kernel[i]; ++offset) {
        const int64_t after = window.kernel[i] - 1 - offset;
        finer.push_back(b.slice(term, {{2 + i, offset, after == 0 ? INT64_MAX : -after, window.strides[i]}}));
      }
    }
    terms = std::move(finer);
  }
  return sum_of(b, terms);
}

}  // namespace

bool is_rounded_later(Context& c) {
  constexpr size_t kMostSteps = 64;
  if (c.flag(kIsRounded)) return true;
  std::vector<const Node*> nodes{&c.source()};
  for (size_t next = 0; next < std::min(nodes.size(), kMostSteps); ++next) {
    if (nodes[next]->output_count() == 0) continue;
    for (const Use& use : nodes[next]->output()->uses()) {
      if (use.user->is_return()) continue;
      if (rounds(*use.user) && use.index == 0) return true;
      if (passes_elements_on(*use.user)) nodes.push_back(use.user);
    }
  }
  return false;
}

Value* average_in_order(Context& c, Value* x, const Window& window) {
  // CumSum came with opset 11.
  const int64_t most_slices = c.target_opset() >= 11 ? 16 : 4096;
  const int64_t count = element_count(window.kernel);
  const auto sums = [&](Value* image) {
    Value* padded = pad_for_window(c, image, window, 2);
    return count <= most_slices ? sums_of_slices(c, padded, window) : window_sums(c, padded, window);
  };
  Value* totals = sums(x);
  if (!window.pads_automatically() && window.pads == Ints(window.pads.size(), 0)) {
    return c.div(totals, c.scalar_like(x, static_cast<double>(count)));
  }
  Value* plane = c.concat({c.ints({1, 1}), c.sizes_of(x, spatial_axes(x))}, 0);
  return c.div(totals, sums(c.fill(plane, c.scalar_like(x, 1))));
}

}  // namespace netgraft::tensorflow
