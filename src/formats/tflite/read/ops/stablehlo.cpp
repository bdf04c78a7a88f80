// The operators of StableHLO that LiteRT has kernels for, and its own two that go with them.
#include <array>

#include "analysis/kernels/kernels.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tflite/read/ops/call.hpp"
#include "support/indexed.hpp"

namespace netgraft::tflite {
namespace {

/// TensorFlow's name for what a body computes. For bools, a sum is an Or.
std::string combination_named(std::string_view op, DType dtype) {
  if (op.starts_with("STABLEHLO_")) op.remove_prefix(std::string_view("STABLEHLO_").size());
  const bool is_bool = dtype == DType::Bool;
  if (op == "ADD" || op == "MAXIMUM" || op == "OR" || op == "LOGICAL_OR") {
    if (is_bool) return "LogicalOr";
    if (!op.ends_with("OR")) return op == "ADD" ? "AddV2" : "Maximum";
  }
  if (op == "MUL" || op == "MULTIPLY" || op == "MINIMUM" || op == "AND" || op == "LOGICAL_AND") {
    if (is_bool) return "LogicalAnd";
    return op.ends_with("AND") ? "BitwiseAnd" : op == "MINIMUM" ? "Minimum" : "Mul";
  }
  fail("its body {} is not supported for {}", op, dtype);
}

Outputs combine(Call& call) {
  return call.tf(combination_named(call.c.source_op(), call.real(0)->dtype()), call.reals());
}

/// Puts `gaps` fillers between the elements of each axis, and others at its ends. Negative amounts crop.
Value* spread_out(Call& call, Value* x, Value* filler, const Ints& low, const Ints& high, const Ints& gaps) {
  Context& c = call.c;
  const auto rank = static_cast<size_t>(x->rank());
  require(low.size() == rank && high.size() == rank && gaps.size() == rank, "it needs an amount for each of {} axes",
          rank);
  const auto padded = [&](Value* y, int64_t axis, int64_t before, int64_t after) {
    require(std::max(std::abs(before), std::abs(after)) <= INT32_MAX, "its padding is beyond the limit");
    Ints pairs(2 * y->rank());
    std::tie(pairs[2 * axis], pairs[(2 * axis) + 1]) =
        std::pair(std::max<int64_t>(before, 0), std::max<int64_t>(after, 0));
    y = call.tf("PadV2", {y, c.reshape(c.ints(pairs), Ints{y->rank(), 2}), as_scalar(c, filler)});
    return before >= 0 && after >= 0 ? y
                                     : c.slice(y, axis, std::max<int64_t>(-before, 0), after < 0 ? after : INT64_MAX);
  };
  for (const int64_t axis : all_axes(x)) {
    require(gaps[axis] >= 0 && gaps[axis] <= INT32_MAX && low[axis] > INT32_MIN && high[axis] > INT32_MIN,
            "its padding is out of range");
    if (gaps[axis] > 0) x = merge_axes(c, padded(c.unsqueeze(x, {axis + 1}), axis + 1, 0, gaps[axis]), axis, axis + 2);
    x = padded(x, axis, low[axis], high[axis] - gaps[axis]);
  }
  return x;
}

Ints less_one(Ints numbers) {
  for (int64_t& number : numbers) number = std::max<int64_t>(number, 0) - 1;
  return numbers;
}

Outputs pad_inside(Call& call) {
  Context& c = call.c;
  Value* x = call.real(0);
  return spread_out(call, x, call.real(1), c.ints_attr("low", {}), c.ints_attr("high", {}),
                    c.ints_attr("interior", {}));
}

Outputs dilate(Call& call) {
  Value* x = call.real(0);
  return spread_out(call, x, call.real(2), Ints(x->rank()), Ints(x->rank()),
                    less_one(call.c.ints_input(1, "dilations")));
}

/// One axis after another, as slices.
Value* over_windows(Call& call, const std::string& op, Value* x, Value* start, const Ints& window, const Ints& strides,
                    const Ints& dilations) {
  constexpr int64_t kMostTaps = 4096;
  Context& c = call.c;
  for (const Ints* list : {&window, &strides, &dilations}) {
    require(
        std::ssize(*list) == x->rank() && std::ranges::all_of(*list, [](int64_t n) { return n > 0 && n <= kMostTaps; }),
        "its window needs a size, a stride and a dilation from 1 to {} for each axis", kMostTaps);
  }
  for (const int64_t axis : all_axes(x)) {
    Value* result = nullptr;
    for (int64_t tap = 0; tap < window[axis]; ++tap) {
      const int64_t end = tap + 1 == window[axis] ? INT64_MAX : (tap + 1 - window[axis]) * dilations[axis];
      Value* term = c.slice(x, {{axis, tap * dilations[axis], end, strides[axis]}});
      result = result != nullptr ? call.tf(op, {result, term}) : term;
    }
    x = result;
  }
  return call.tf(op, {x, as_scalar(c, start)});
}

Outputs reduce_window(Call& call) {
  constexpr std::array kFunctions{"", "ADD", "MUL", "MINIMUM", "MAXIMUM", "AND", "OR"};
  Context& c = call.c;
  const int64_t function = c.int_attr("function", 0);
  require(function > 0 && function < std::ssize(kFunctions), "its function {} is unknown", function);
  Value* x = call.real(0);
  return over_windows(call, combination_named(kFunctions[function], x->dtype()), x, call.real(1),
                      c.ints_input(2, "window"), c.ints_input(3, "strides"), c.ints_input(4, "dilations"));
}

Outputs padded_reduce_window(Call& call) {
  Context& c = call.c;
  Value* x = call.real(0);
  Value* start = call.real(1);
  const auto list = [&](const char* name, size_t length, int64_t usual) {
    const Ints given = c.ints_attr(name, {});
    return given.empty() ? Ints(length, usual) : given;
  };
  const size_t rank = x->rank();
  std::array<Ints, 2> ends;
  for (const auto [index, amount] : indexed(list("padding", 2 * rank, 0))) ends[index % 2].push_back(amount);
  x = spread_out(call, x, start, ends[0], ends[1], less_one(list("base_dilations", rank, 1)));
  return over_windows(call, combination_named(c.text_attr("body"), x->dtype()), x, start, c.ints_attr("window", {}),
                      list("strides", rank, 1), list("window_dilations", rank, 1));
}

/// Gathering and scattering pair each element of a tensor of windows with one of the operand.
struct Windows {
  explicit Windows(Context& c)
      : window_axes(c.ints_attr("window_dims", {})),
        inserted(c.ints_attr("inserted_dims", {})),
        indexed(c.ints_attr("indexed_dims", {})),
        vector_axis(c.int_attr("index_vector_dim", 0)),
        indices(c.cast(c.input(1), DType::Int64)) {
    // Promises that make kernels faster.
    c.ignore("are_sorted");
    c.ignore("are_unique");
    if (vector_axis == indices->rank()) indices = c.unsqueeze(indices, {vector_axis});
    rank = indices->rank() - 1 + std::ssize(window_axes);
    const int64_t operand_rank = c.input(0)->rank();
    require(std::ssize(inserted) + std::ssize(window_axes) == operand_rank && std::ranges::is_sorted(window_axes) &&
                distinct_axes(inserted, c.input(0)).size() == inserted.size() &&
                normalize_axes(window_axes, rank) == window_axes,
            "its axes don't fit its operand");
    for (int64_t axis = 0, next = 0; axis < operand_rank; ++axis)
      axis_in_windows.push_back(
          std::ranges::contains(inserted, axis) || next == std::ssize(window_axes) ? -1 : window_axes[next++]);
  }

  /// Where each window starts along an axis of the operand, with axes of size 1 for those within a window.
  Value* starts(Builder& b, int64_t axis) const {
    const int64_t place = std::ranges::find(indexed, axis) - indexed.begin();
    return place == std::ssize(indexed) ? b.integer(0)
                                        : b.unsqueeze(b.gather(indices, b.integer(place), vector_axis), window_axes);
  }

  Value* coordinates(Builder& b, int64_t axis, Value* start, Value* length) const {
    return axis_in_windows[axis] < 0 ? start : b.add(start, positions(b, length, rank - 1 - axis_in_windows[axis]));
  }

  Ints window_axes;
  Ints inserted;
  Ints indexed;
  int64_t vector_axis;
  Value* indices;
  int64_t rank;
  /// For each axis of the operand, or -1.
  Ints axis_in_windows;
};

Outputs gather_windows(Call& call) {
  Context& c = call.c;
  const Windows windows(c);
  Value* x = call.real(0);
  const Ints lengths = c.ints_attr("slice_sizes", {});
  require(std::ssize(lengths) == x->rank(), "it needs a size for each axis");
  Values coordinates;
  for (const int64_t axis : all_axes(x)) {
    Value* length = c.integer(lengths[axis]);
    Value* start =
        c.op("Max", {c.op("Min", {windows.starts(c, axis), c.sub(size_of(c, x, axis), length)}), c.integer(0)});
    coordinates.push_back(windows.coordinates(c, axis, start, length));
  }
  return c.gather(flattened(c, x), flat_places(c, x, coordinates));
}

/// What lies outside the operand goes to a spare element.
Outputs scatter_windows(Call& call) {
  Context& c = call.c;
  const Windows windows(c);
  Value* x = call.real(0);
  Value* updates = call.real(2);
  require(updates->rank() == windows.rank, "its updates have the wrong rank");
  Values coordinates;
  Value* is_inside = c.scalar(DType::Bool, 1);
  for (const int64_t axis : all_axes(x)) {
    Value* length = size_of(c, updates, std::max<int64_t>(windows.axis_in_windows[axis], 0));
    Value* place = coordinates.emplace_back(windows.coordinates(c, axis, windows.starts(c, axis), length));
    is_inside = c.op(
        "And",
        {is_inside, c.op("And", {compare(c, "GreaterOrEqual", place, 0), c.op("Less", {place, size_of(c, x, axis)})})});
  }
  Value* places = c.op("Where", {is_inside, flat_places(c, x, coordinates), count_along(c, x, all_axes(x))});
  const std::string body = c.text_attr("body");
  const std::map<std::string, std::string_view> reductions{
      {"AddV2", "add"}, {"Mul", "mul"}, {"Maximum", "max"}, {"Minimum", "min"}};
  require(body.empty() || reductions.contains(combination_named(body, x->dtype())), "its body {} is not supported",
          body);
  Value* spared = c.concat({flattened(c, x), c.fill(c.ints({1}), c.scalar_like(x, 0))}, 0);
  Value* y = scatter_rows(c, spared, flattened(c, c.op("Expand", {places, c.shape_of(updates)})), flattened(c, updates),
                          body.empty() ? "none" : reductions.at(combination_named(body, x->dtype())));
  return c.reshape(c.slice(y, 0, 0, -1), c.shape_of(x));
}

}  // namespace

Family stablehlo_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"DILATE", moving<dilate>},
      {"REDUCE_WINDOW", on_reals<reduce_window>},
      {"STABLEHLO_ADD", on_reals<combine>},
      {"STABLEHLO_AND", on_reals<combine>},
      {"STABLEHLO_GATHER", moving<gather_windows>},
      {"STABLEHLO_MAXIMUM", on_reals<combine>},
      {"STABLEHLO_MINIMUM", on_reals<combine>},
      {"STABLEHLO_MULTIPLY", on_reals<combine>},
      {"STABLEHLO_PAD", moving<pad_inside>},
      {"STABLEHLO_REDUCE_WINDOW", on_reals<padded_reduce_window>},
      {"STABLEHLO_SCATTER", on_reals<scatter_windows>},
      {"STABLEHLO_SHIFT_LEFT", on_reals<as_tf<"LeftShift">>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
