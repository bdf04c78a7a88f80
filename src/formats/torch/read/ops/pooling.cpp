#include "builder/pooling.hpp"

#include <cfloat>

#include "builder/windows.hpp"
#include "formats/torch/read/ops/families.hpp"
#include "support/indexed.hpp"

namespace netgraft::torch {
namespace {

Window pooling_window(Call& c, const Value* x) {
  const size_t rank = x->rank() - 2;
  Window window = plain_window(c.ints_arg("kernel_size", rank));
  window.strides = c.ints_arg("stride").empty() ? window.kernel : c.ints_arg("stride", rank);
  if (c.has("dilation")) window.dilations = c.ints_arg("dilation", rank);
  const Ints padding = c.ints_arg("padding", rank);
  for (size_t i = 0; i < 2 * rank; ++i) window.pads[i] = padding[i % rank];
  return c.flag("ceil_mode") ? with_ceiling(x, window) : window;
}

/// `pool` gives the values, and their places or null.
Result pooled(Call& c, bool locates, const auto& pool) {
  const int64_t rank = spatial_rank_of(c.name()) + 2;
  Values results;
  Value* y = batched(c, c.self(), rank, [&](Value* x) { return (results = pool(x))[0]; });
  if (!locates) return y;
  return {y, c.self()->rank() == rank ? results[1] : c.squeeze(results[1], {0})};
}

Result max_pooling(Call& c) {
  const bool locates = c.name().ends_with("indices");
  return pooled(c, locates, [&](Value* x) {
    const Window window = pooling_window(c, x);
    Value* y = c.cast(max_pool(c, c.cast(x, is_float(x->dtype()) ? x->dtype() : DType::Float64), window), x->dtype());
    const size_t rank = window.rank();
    if (is_float(y->dtype()) && window.dilations != Ints(rank, 1) && window.pads != Ints(2 * rank, 0)) {
      // A dilated window may step over the whole image. Runtimes then give the lowest number.
      y = c.where(compare(c, "LessOrEqual", y, -FLT_MAX), c.scalar_like(y, -kInfinity), y);
    }
    // Decomposed programs always ask for the places, and seldom use them.
    return Values{y, locates ? max_pool_with_places(c, c.cast(x, is_float(x->dtype()) ? x->dtype() : DType::Float64),
                                                    window, true)[1]
                             : nullptr};
  });
}

/// Sums of slices are exact, and runtimes pool no integers.
Value* integer_average(Call& c, Value* x, const Window& window) {
  constexpr int64_t kLargestKernel = 64;
  require(std::ranges::count(window.pads, 0) == std::ssize(window.pads) && !c.flag("ceil_mode") &&
              std::ranges::max(window.kernel) <= kLargestKernel,
          "integers are averaged only without padding and ceil_mode, and in windows of at most {}", kLargestKernel);
  for (const auto [axis, size] : indexed(window.kernel)) {
    Values terms;
    for (int64_t start = 0; start < size; ++start) {
      const int64_t end = start == size - 1 ? INT64_MAX : start + 1 - size;
      terms.push_back(
          c.op("Slice", {x, c.ints({start}), c.ints({end}), c.ints({axis + 2}), c.ints({window.strides[axis]})}));
    }
    x = sum_of(c, terms);
  }
  const int64_t divisor = c.has("divisor_override") ? c.int_arg("divisor_override") : element_count(window.kernel);
  require(divisor != 0, "its divisor is 0");
  return c.div(x, c.scalar_like(x, static_cast<double>(divisor)));
}

Result average_pooling(Call& c) {
  const bool counts_padding = c.flag("count_include_pad");
  return pooled(c, false, [&](Value* x) {
    Window window = pooling_window(c, x);
    if (!is_float(x->dtype())) return Values{integer_average(c, x, window)};
    if (!c.has("divisor_override"))
      return Values{counts_padding ? average_with_padding(c, x, window) : average_pool(c, x, window)};
    return Values{c.div(sum_pool(c, x, window), c.scalar_like(x, c.real_arg("divisor_override")))};
  });
}

Result adaptive_pooling(Call& c) {
  const bool averages = c.name().contains("avg");
  return pooled(c, !averages, [&](Value* x) {
    // For a size of None, Python passes the operand's own.
    Value* sizes = c.op("Expand", {c.sizes("output_size"), c.ints({x->rank() - 2})});
    const Shape wanted = elements_of(sizes).value();
    const auto is_kept = [&](int64_t axis) { return averages && wanted[axis - 2] == x->dim(axis); };
    const auto is_settled = [&](int64_t axis) { return wanted[axis - 2].is_constant() || is_kept(axis); };
    if (!std::ranges::all_of(spatial_axes(x), is_settled)) return adaptive_pool(c, x, sizes, averages, !averages);
    Ints order{0};
    Ints kept;
    Ints counts;
    for (const int64_t axis : spatial_axes(x)) {
      const Dim size = wanted[axis - 2];

      (size.is_constant() ? kept : order).push_back(axis);
      if (size.is_constant()) counts.push_back(size.value());
    }
    if (order.size() == 1) return adaptive_pool(c, x, counts, averages, !averages);
    if (counts.empty()) return Values{x};
    // Axes that stay as they are join the batch.
    const int64_t leading = std::ssize(order);
    order.push_back(1);
    order.insert(order.end(), kept.begin(), kept.end());
    Value* moved = c.transpose(x, order);
    Value* y = adaptive_pool(c, merge_axes(c, moved, 0, leading), counts, true, false)[0];
    y = reshape_to(c, y, c.concat({c.sizes_of(moved, axis_range(0, leading + 1)), c.ints(counts)}, 0));
    return Values{c.transpose(y, inverse_permutation(order))};
  });
}

Result unpooling(Call& c) {
  Value* sizes = c.sizes("output_size");
  return batched(c, c.self(), spatial_rank_of(c.name()) + 2,
                 [&](Value* x) { return max_unpool(c, x, with_rank(c, c.tensor("indices"), x->rank()), sizes); });
}

}  // namespace

Family pooling_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
       "self, kernel_size, stride=[], padding=0, dilation=1, ceil_mode=False", max_pooling},
      {"avg_pool1d avg_pool2d avg_pool3d",
       "self, kernel_size, stride=[], padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None",
       average_pooling},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d "
       "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
       "self, output_size", adaptive_pooling},
      {"max_unpool2d max_unpool3d", "self, indices, output_size, ~stride=None, ~padding=None", unpooling},
  });
  return kOperators;
}

}  // namespace netgraft::torch
