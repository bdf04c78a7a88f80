// The families of PyTorch translators. Each file ends in its table; operators.cpp joins them.
//
// A translator serves the functional form. The machine derives the forms that write in place or into `out`.
#pragma once

#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/torch/read/machine.hpp"
#include "frontend/context.hpp"

namespace netgraft::torch {

using Family = std::span<const Operator>;

Family activation_ops();
Family attention_ops();
Family binary_ops();
Family complex_ops();
Family container_ops();
Family convolution_ops();
Family creation_ops();
Family fourier_ops();
Family gather_ops();
Family loss_ops();
Family matrix_ops();
Family normalization_ops();
Family number_ops();
Family ordering_ops();
Family packed_ops();
Family pooling_ops();
Family quantized_ops();
Family query_ops();
Family rearranging_ops();
Family recurrent_ops();
Family reduction_ops();
Family resampling_ops();
Family scatter_ops();
Family shape_ops();
Family slice_ops();
Family solver_ops();
Family unary_ops();
Family vision_ops();

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The first argument, with integers as float32.
inline Value* floating_self(Call& c) { return c.cast(c.self(), floating(c.self()->dtype())); }
/// Runs `work` on a vector of one element where `x` is a scalar.
inline Value* at_least_vector(Builder& b, Value* x, const auto& work) {
  return x->rank() > 0 ? work(x) : as_scalar(b, work(b.unsqueeze(x, {0})));
}
/// Runs `work` on a batch of one where `x` has less than that rank.
inline Value* batched(Builder& b, Value* x, int64_t rank, const auto& work) {
  require(x->rank() == rank || x->rank() == rank - 1, "it takes rank {} or {}, not shape {}", rank - 1, rank,
          to_string(x->shape()));
  return x->rank() == rank ? work(x) : b.squeeze(work(b.unsqueeze(x, {0})), {0});
}
/// The number in a name such as "conv2d".
inline int64_t spatial_rank_of(std::string_view name) { return name[name.find_first_of("123")] - '0'; }

Value* expanded_like(Builder& b, Value* x, Value* like);
Value* mean_along(Builder& b, Value* x, const Ints& axes, bool keep_dims);
/// x W^T + bias, where `bias` may be null.
Value* linear(Builder& b, Value* x, Value* weight, Value* bias);
Value* layer_norm(Builder& b, Value* x, int64_t axis, Value* weight, Value* bias, double epsilon);
/// With zeros for rows that hold only -inf.
Value* safe_softmax(Builder& b, Value* x, int64_t axis);
/// Numbers from 0 to below 1, new in every run.
Value* random_like(Builder& b, Value* x);

/// The index tensors of `x[...]` with masks as positions, and the axes that they index.
struct Indexing {
  Ints axes;
  Values indices;
  bool is_adjacent() const { return axes.back() - axes.front() + 1 == std::ssize(axes); }
  /// The indexed axes first, and then the others.
  Ints order(int64_t rank) const;
  /// [..., number of indexed axes]
  Value* stacked(Builder& b) const { return stacked_last(b, broadcast_together(b, indices)); }
};
Indexing read_indexing(Call& c);

}  // namespace netgraft::torch
