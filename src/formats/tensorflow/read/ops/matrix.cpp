// Products of matrices, and their bands and diagonals. A matrix is the last two axes of a tensor.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "builder/matrices.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Value* transpose_matrices(Builder& b, Value* x) {
  require(is_arithmetic(x->dtype()), "matrices of type {} are not supported", x->dtype());
  return einsum(b, "...ij->...ji", {x});
}

Outputs matmul(Context& c) {
  return widened_op(c, "MatMul",
                    {c.transpose(c.input(0), c.flag("transpose_a") ? Ints{1, 0} : Ints()),
                     c.transpose(c.input(1), c.flag("transpose_b") ? Ints{1, 0} : Ints())});
}

Outputs batch_matmul(Context& c) {
  const DType result = c.dtype_attr("Tout", c.input(0)->dtype());
  const auto operand = [&](size_t index, const char* adjoint) {
    Value* x = c.cast(c.input(index), widely_supported(result));
    return c.flag(adjoint) ? transpose_matrices(c, x) : x;
  };
  return c.cast(c.op("MatMul", {operand(0, "adj_x"), operand(1, "adj_y")}), result);
}

Outputs sum_products(Context& c) { return einsum(c, c.text_attr("equation"), c.inputs()); }

Outputs band_part(Context& c) {
  Value* x = c.input(0);
  Value* row = positions(c, size_of(c, x, -2), 1);
  Value* column = positions(c, size_of(c, x, -1));
  const auto clear_beyond = [&](Value* count, Value* far, Value* near) {
    count = as_index(c, count);
    // A negative count keeps the whole triangle.
    Value* is_limited = compare(c, "Greater", count, -1);
    if (constant_scalar(is_limited) == 0) return;
    Value* is_outside = c.op("Greater", {c.sub(far, count), near});
    if (!is_limited->constant) is_outside = c.op("And", {is_outside, is_limited});
    x = select(c, is_outside, c.scalar_like(x, 0), x);
  };
  clear_beyond(c.input(1), row, column);
  clear_beyond(c.input(2), column, row);
  return x;
}

/// Diagonals from `lowest` to `highest`, where the main one is 0. They are stored highest first, as rows of one length.
struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;
  bool upper_at_right = false;
  bool lower_at_right = false;
  /// A single diagonal that is chosen at run time, as an int64 scalar. The numbers above are then 0.
  Value* chosen = nullptr;

  bool is_single() const { return lowest == highest; }
  Value* first(Builder& b) const { return chosen != nullptr ? chosen : b.integer(lowest); }
  Value* last(Builder& b) const { return chosen != nullptr ? chosen : b.integer(highest); }
  Value* longest(Builder& b) const {
    return chosen != nullptr ? chosen : b.integer(std::clamp<int64_t>(0, lowest, highest));
  }
};

/// The first version has only the main diagonal, and the second aligns every diagonal at the left.
Band band_of(Context& c, size_t index) {
  if (c.optional_input(index) == nullptr) return {};
  if (Value* choice = c.input(index); !constant_ints(choice) && choice->has_rank() && product(choice->shape()) == 1) {
    c.ignore("align");  // A single diagonal has no padding.
    return {.chosen = as_index(c, choice)};
  }
  const Ints k = c.ints_input(index, "choice of diagonals");
  const auto is_sane = [](int64_t diagonal) { return diagonal > INT32_MIN && diagonal < INT32_MAX; };
  require(!k.empty() && k.size() <= 2 && k.front() <= k.back() && std::ranges::all_of(k, is_sane),
          "its choice of diagonals is not a range");
  const std::string align = c.source_op().ends_with("V3")
                                ? c.choice_attr("align", {"RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"})
                                : "LEFT_LEFT";
  return {k.front(), k.back(), align.starts_with("RIGHT"), align.ends_with("RIGHT")};
}

Value* at_least_zero(Builder& b, Value* x) { return b.op("Max", {x, b.integer(0)}); }

/// Where the diagonals of a band lie in matrices of a given size.
struct BandLayout {
  Builder& b;
  Band band;
  Value* rows;
  Value* columns;

  Value* first_row(Value* diagonal) const { return at_least_zero(b, b.op("Neg", {diagonal})); }
  Value* first_column(Value* diagonal) const { return at_least_zero(b, diagonal); }
  Value* length(Value* diagonal) const {
    return b.op("Min", {b.sub(rows, first_row(diagonal)), b.sub(columns, first_column(diagonal))});
  }
  Value* stored_length() const { return length(band.longest(b)); }
  /// The padding that is stored before a diagonal.
  Value* offset(Value* diagonal) const {
    if (band.is_single() || (!band.upper_at_right && !band.lower_at_right)) return b.integer(0);
    Value* slack = b.op("Sub", {stored_length(), length(diagonal)});
    if (band.upper_at_right && band.lower_at_right) return slack;
    return b.where(compare(b, band.upper_at_right ? "Greater" : "Less", diagonal, 0), slack, b.integer(0));
  }
};

/// Picks `sources` from the last axis of `flat` where `is_valid` holds, and takes `otherwise` elsewhere.
Value* pick(Builder& b, Value* flat, Value* sources, Value* is_valid, Value* otherwise) {
  Value* picked = b.gather(flat, b.where(is_valid, sources, b.integer(0)), flat->rank() - 1);
  return select(b, is_valid, picked, otherwise);
}

Value* merge_matrix(Builder& b, Value* x) {
  require(x->rank() >= 2, "shape {} holds no matrices", to_string(x->shape()));
  return merge_axes(b, x, x->rank() - 2, x->rank());
}

Outputs diagonal_part(Context& c) {
  Value* x = c.input(0);
  const Band band = band_of(c, 1);
  const BandLayout layout{c, band, size_of(c, x, -2), size_of(c, x, -1)};
  Value* diagonal = band.last(c);
  if (!band.is_single()) diagonal = c.sub(diagonal, positions(c, c.integer(band.highest - band.lowest + 1), 1));
  Value* step = c.op("Sub", {positions(c, layout.stored_length()), layout.offset(diagonal)});
  Value* row = c.add(step, layout.first_row(diagonal));
  Value* sources = c.op("Add", {c.mul(row, layout.columns), c.add(step, layout.first_column(diagonal))});
  if (band.is_single()) return c.gather(merge_matrix(c, x), sources, x->rank() - 2);
  Value* is_valid = c.op("And", {compare(c, "Greater", step, -1), c.op("Less", {step, layout.length(diagonal)})});
  return pick(c, merge_matrix(c, x), sources, is_valid, c.input(2));
}

Value* place_diagonals(const BandLayout& layout, Value* diagonals, Value* background) {
  Builder& b = layout.b;
  const Band& band = layout.band;
  Value* row = positions(b, layout.rows, 1);
  Value* column = positions(b, layout.columns);
  Value* diagonal = b.sub(column, row);
  Value* is_inside = b.op("And", {b.op("Greater", {diagonal, b.sub(band.first(b), b.integer(1))}),
                                  b.op("Less", {diagonal, b.add(band.last(b), b.integer(1))})});
  Value* step = b.op("Min", {row, column});
  if (band.is_single()) return pick(b, diagonals, step, is_inside, background);
  Value* start = b.op("Mul", {b.sub(b.integer(band.highest), diagonal), layout.stored_length()});
  Value* sources = b.add(start, b.add(step, layout.offset(diagonal)));
  return pick(b, merge_matrix(b, diagonals), sources, is_inside, background);
}

Outputs set_diagonals(Context& c) {
  Value* x = c.input(0);
  return place_diagonals({c, band_of(c, 2), size_of(c, x, -2), size_of(c, x, -1)}, c.input(1), x);
}

Outputs from_diagonals(Context& c) {
  Value* diagonals = c.input(0);
  const Band band = band_of(c, 1);
  Value* length = size_of(c, diagonals, -1);
  if (c.inputs().size() == 1) return place_diagonals({c, band, length, length}, diagonals, c.scalar_like(diagonals, 0));
  // A size of -1 is the least that holds the diagonals. With two of those the matrix is square.
  Value* rows = as_index(c, c.input(2));
  Value* columns = as_index(c, c.input(3));
  Value* least_rows = c.add(length, at_least_zero(c, c.op("Neg", {band.last(c)})));
  Value* least_columns = c.add(length, at_least_zero(c, band.first(c)));
  Value* side = c.op("Max", {least_rows, least_columns});
  const auto resolved = [&](Value* size, Value* least, Value* other) {
    return c.op("Where", {compare(c, "Less", size, 0), c.where(compare(c, "Less", other, 0), side, least), size});
  };
  return place_diagonals({c, band, resolved(rows, least_rows, columns), resolved(columns, least_columns, rows)},
                         diagonals, c.input(4));
}

Outputs cross(Context& c) { return cross_product(c, c.input(0), c.input(1), -1); }

/// Diag and DiagPart pair the first half of the axes with the second.
Outputs tensor_from_diagonal(Context& c) {
  Value* shape = c.shape_of(c.input(0));
  Value* matrix = embed_diagonal(c, merge_axes(c, c.input(0), 0, c.input(0)->rank()), 0, 0, 1);
  return reshape_to(c, matrix, c.concat({shape, shape}, 0));
}

Outputs tensor_diagonal(Context& c) {
  Value* x = c.input(0);
  const int64_t half = x->rank() / 2;
  require(half > 0 && x->rank() == 2 * half, "its operand should have an even number of axes, not {}", x->rank());
  Value* elements = diagonal(c, merge_axes(c, merge_axes(c, x, half, x->rank()), 0, half), 0, 0, 1);
  return reshape_to(c, elements, c.sizes_of(x, axis_range(0, half)));
}

}  // namespace

Family matrix_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BatchMatMul", batch_matmul},
      {"BatchMatMulV2", batch_matmul},
      {"BatchMatMulV3", batch_matmul},
      {"Cross", cross},
      {"Diag", tensor_from_diagonal},
      {"DiagPart", tensor_diagonal},
      {"Einsum", sum_products},
      {"MatMul", matmul},
      {"MatrixBandPart", band_part},
      {"MatrixDeterminant", direct<"Det">},
      {"MatrixDiag", from_diagonals},
      {"MatrixDiagPart", diagonal_part},
      {"MatrixDiagPartV2", diagonal_part},
      {"MatrixDiagPartV3", diagonal_part},
      {"MatrixDiagV2", from_diagonals},
      {"MatrixDiagV3", from_diagonals},
      {"MatrixSetDiag", set_diagonals},
      {"MatrixSetDiagV2", set_diagonals},
      {"MatrixSetDiagV3", set_diagonals},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
