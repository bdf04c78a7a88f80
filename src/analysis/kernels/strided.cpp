#include <algorithm>
#include <array>

#include "analysis/kernels/kernels.hpp"
#include "analysis/kernels/odometer.hpp"
#include "analysis/kernels/vectors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

using Quad = uint32_t __attribute__((vector_size(16)));
/// One cache line of 4-byte elements each way.
constexpr int64_t kTile = 16;

template <typename T>
void copy_row(char* out, const char* in, int64_t count, int64_t stride) {
  if (stride == 1) {
    std::memcpy(out, in, count * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < count; ++i) store(out, i, load<T>(in + (i * stride * int64_t{sizeof(T)})));
}

void transpose_quads(char* out, int64_t out_pitch, const char* const* rows, int64_t column) {
  const auto quad = [&](int row) { return load<Quad>(rows[row] + (column * 4)); };
  const Quad low01 = __builtin_shufflevector(quad(0), quad(1), 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(quad(0), quad(1), 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(quad(2), quad(3), 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(quad(2), quad(3), 2, 6, 3, 7);
  store(out, 0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  store(out + out_pitch, 0, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  store(out + (2 * out_pitch), 0, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  store(out + (3 * out_pitch), 0, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

/// Eight rows of eight 2-byte elements. Three rounds of interleaving transpose them.
void transpose_halves(char* out, int64_t out_pitch, const char* const* rows, int64_t column) {
  using Halves = uint16_t __attribute__((vector_size(16)));
  const auto interleaved = [](const std::array<Halves, 8>& in) {
    std::array<Halves, 8> mixed;
    for (size_t i = 0; i < 4; ++i) {
      mixed[2 * i] = __builtin_shufflevector(in[i], in[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[(2 * i) + 1] = __builtin_shufflevector(in[i], in[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    return mixed;
  };
  std::array<Halves, 8> tile;
  for (size_t row = 0; row < 8; ++row) tile[row] = load<Halves>(rows[row] + (column * 2));
  tile = interleaved(interleaved(interleaved(tile)));
  for (int64_t i = 0; i < 8; ++i) store(out + (i * out_pitch), 0, tile[i]);
}

#ifdef __x86_64__
/// Eight rows of four columns. Each half of a vector is shuffled as transpose_quads() does it.
[[gnu::target("avx2")]] inline void transpose_octets(char* out, int64_t out_pitch, const char* const* rows,
                                                     int64_t column) {
  using Octet = uint32_t __attribute__((vector_size(32)));
  std::array<Octet, 4> in;
  for (size_t row = 0; row < 4; ++row) {
    const Quad upper = load<Quad>(rows[row] + (column * 4));
    const Quad lower = load<Quad>(rows[row + 4] + (column * 4));
    in[row] = __builtin_shufflevector(upper, lower, 0, 1, 2, 3, 4, 5, 6, 7);
  }
  const Octet low01 = __builtin_shufflevector(in[0], in[1], 0, 8, 1, 9, 4, 12, 5, 13);
  const Octet high01 = __builtin_shufflevector(in[0], in[1], 2, 10, 3, 11, 6, 14, 7, 15);
  const Octet low23 = __builtin_shufflevector(in[2], in[3], 0, 8, 1, 9, 4, 12, 5, 13);
  const Octet high23 = __builtin_shufflevector(in[2], in[3], 2, 10, 3, 11, 6, 14, 7, 15);
  const std::array<Octet, 4> columns{__builtin_shufflevector(low01, low23, 0, 1, 8, 9, 4, 5, 12, 13),
                                     __builtin_shufflevector(low01, low23, 2, 3, 10, 11, 6, 7, 14, 15),
                                     __builtin_shufflevector(high01, high23, 0, 1, 8, 9, 4, 5, 12, 13),
                                     __builtin_shufflevector(high01, high23, 2, 3, 10, 11, 6, 7, 14, 15)};
  for (int64_t i = 0; i < 4; ++i) std::memcpy(out + (i * out_pitch), &columns[i], sizeof(Octet));
}

/// For kTile rows. Returns how many columns it has done.
[[gnu::target("avx2")]] int64_t transpose_with_avx2(char* out, int64_t out_pitch, const char* const* rows,
                                                    int64_t columns) {
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4) {
    for (int64_t row = 0; row < kTile; row += 8) {
      transpose_octets(out + (column * out_pitch) + (row * 4), out_pitch, rows + row, column);
    }
  }
  return column;
}
#endif

/// out[column][row] = rows[row][column], for up to kTile rows.
template <typename T>
void transpose_strip(char* out, int64_t out_row_length, const char* const* rows, int64_t row_count, int64_t columns) {
  int64_t column = 0;
  if (sizeof(T) == 4 && row_count == kTile) {
#ifdef __x86_64__
    if (has_avx2()) column = transpose_with_avx2(out, out_row_length * 4, rows, columns);
#endif
    for (; column + 4 <= columns; column += 4) {
      for (int64_t row = 0; row < kTile; row += 4) {
        transpose_quads(out + (((column * out_row_length) + row) * 4), out_row_length * 4, rows + row, column);
      }
    }
  }
  if (sizeof(T) == 2 && row_count == kTile) {
    for (; column + 8 <= columns; column += 8) {
      for (int64_t row = 0; row < kTile; row += 8)
        transpose_halves(out + (((column * out_row_length) + row) * 2), out_row_length * 2, rows + row, column);
    }
  }
  for (; column < columns; ++column) {
    for (int64_t row = 0; row < row_count; ++row)
      store(out, (column * out_row_length) + row, load<T>(rows[row], column));
  }
}

/// For when an outer axis of the result is the source's innermost: each block is then a matrix transposition.
template <typename T>
void copy_transposing(char* out, const char* in, std::span<const Axis> axes, size_t dense) {
  // Few enough columns at a time that the lines being written stay in the cache until they are full.
  constexpr int64_t kColumns = 64;
  const int64_t columns = axes[dense].size;
  const Odometer inner(axes.subspan(dense + 1));
  const int64_t rows = inner.count();
  for (Odometer outer(axes.first(dense)); !outer.done(); outer.next(), out += columns * rows * sizeof(T)) {
    for (int64_t column = 0; column < columns; column += kColumns) {
      Odometer position = inner;
      for (int64_t row = 0; row < rows; row += kTile) {
        std::array<const char*, kTile> starts{};
        const int64_t count = std::min(kTile, rows - row);
        for (int64_t i = 0; i < count; ++i, position.next()) {
          starts[i] = in + ((outer.offset() + position.offset() + column) * int64_t{sizeof(T)});
        }
        transpose_strip<T>(out + (((column * rows) + row) * sizeof(T)), rows, starts.data(), count,
                           std::min(kColumns, columns - column));
      }
    }
  }
}

/// Memory delivers a matrix much faster in order than in strips, so one that fits the cache is brought there first.
void bring_into_cache(std::string_view bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kLargest = 8 << 20;
  if (bytes.size() > kLargest) return;
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) {
    [[maybe_unused]] const char touched = *static_cast<const volatile char*>(&bytes[at]);
  }
}

template <typename T>
void copy_strided(char* out, const char* in, std::span<const Axis> axes) {
  const Axis last = axes.back();
  const auto dense = std::ranges::find_if(axes, [](const Axis& axis) { return axis.strides[0] == 1; });
  if (last.strides[0] != 0 && last.strides[0] != 1 && dense != axes.end()) {
    copy_transposing<T>(out, in, axes, dense - axes.begin());
    return;
  }
  for (Odometer row(axes.first(axes.size() - 1)); !row.done(); row.next(), out += last.size * sizeof(T)) {
    copy_row<T>(out, in + (row.offset() * int64_t{sizeof(T)}), last.size, last.strides[0]);
  }
}

}  // namespace

Ints row_major_strides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Ints broadcast_strides(const Ints& from, const Ints& to) {
  ensure(from.size() <= to.size(), "a broadcast lowers the rank");
  Ints strides = row_major_strides(from);
  const size_t lead = to.size() - from.size();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    require(from[axis] == 1 || from[axis] == to[lead + axis], "size {} doesn't broadcast to {}", from[axis],
            to[lead + axis]);
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), lead, 0);
  return strides;
}

Tensor strided(const Tensor& source, Ints shape, const Ints& strides, int64_t offset) {
  const int width = bit_width(source.dtype()) / 8;
  ensure(width > 0, "strings or packed elements reached a strided copy");
  element_count(shape);  // Throws before the sizes are multiplied.
  std::vector<Axis> axes = merged_axes(shape, strides, strides);
  if (axes.size() == 1 && axes[0].strides[0] == 1 && offset == 0 && axes[0].size == source.count()) {
    return source.reshaped(std::move(shape));
  }
  const int64_t row = Odometer(std::span(axes).subspan(1)).count();
  const bool transposes_all = axes.back().strides[0] > 1 && element_count(shape) == source.count();
  const auto fill = [axes, offset, width, row, transposes_all](char* out, auto operands, int64_t first, int64_t count) {
    std::vector<Axis> part = axes;
    part[0].size = count / row;
    const Bytes bytes = operands[0].bytes();
    if (first == 0 && transposes_all) bring_into_cache(bytes.view);
    const char* in = bytes.data() + ((offset + (first / row * axes[0].strides[0])) * width);
    if (width == 1) copy_strided<uint8_t>(out, in, part);
    if (width == 2) copy_strided<uint16_t>(out, in, part);
    if (width == 4) copy_strided<uint32_t>(out, in, part);
    if (width == 8) copy_strided<uint64_t>(out, in, part);
    if (width == 16) copy_strided<std::array<uint64_t, 2>>(out, in, part);
  };
  // Rows that share the source's cache lines are made together.
  const int64_t rows_together = axes[0].strides[0] == 1 ? std::max(kTile, kTile * 4 / width) : 1;
  return Tensor::computed_in_rows(source.dtype(), std::move(shape), source, row * rows_together, fill);
}

Tensor transposed(const Tensor& source, const Ints& permutation) {
  const bool flips_matrix = permutation == Ints{1, 0};
  if (const auto original = flips_matrix ? source.untransposed() : std::nullopt) return *original;
  const Tensor result =
      strided(source, permuted(source.shape(), permutation), permuted(row_major_strides(source.shape()), permutation));
  return flips_matrix ? result.as_transposition_of(source) : result;
}

Tensor broadcast_to(const Tensor& source, const Ints& shape) {
  return source.shape() == shape ? source : strided(source, shape, broadcast_strides(source.shape(), shape));
}

}  // namespace netgraft
