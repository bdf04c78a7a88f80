// Walks a result in row-major order while keeping the matching positions in one or two operands.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ir/tensor.hpp"

namespace netgraft {

struct Axis {
  int64_t size;
  std::array<int64_t, 2> strides;  ///< In elements, for each operand.
};

/// The fewest axes, and at least one, that describe the same walk.
inline std::vector<Axis> merged_axes(const Ints& shape, const Ints& first_strides, const Ints& second_strides) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const Axis axis{.size = shape[i], .strides = {first_strides[i], second_strides[i]}};
    if (!axes.empty() && axes.back().strides == std::array{axis.strides[0] * axis.size, axis.strides[1] * axis.size}) {
      axes.back() = {.size = axes.back().size * axis.size, .strides = axis.strides};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({.size = 1, .strides = {1, 1}});
  return axes;
}

class Odometer {
 public:
  /// Starts after `skipped` positions.
  explicit Odometer(std::span<const Axis> axes, int64_t skipped = 0) : axes_(axes), index_(axes.size()) {
    for (const Axis& axis : axes) left_ *= axis.size;
    left_ -= skipped;
    for (size_t i = axes.size(); skipped > 0; skipped /= axes[i].size) {
      --i;
      index_[i] = skipped % axes[i].size;
      for (const size_t k : {0, 1}) offsets_[k] += index_[i] * axes[i].strides[k];
    }
  }

  /// The positions left, this one included.
  int64_t count() const { return left_; }
  bool done() const { return left_ == 0; }
  int64_t offset(size_t operand = 0) const { return offsets_[operand]; }

  void next() {
    --left_;
    for (size_t i = axes_.size(); i-- > 0;) {
      const bool wraps = ++index_[i] == axes_[i].size;
      const int64_t steps = wraps ? 1 - axes_[i].size : 1;
      offsets_[0] += steps * axes_[i].strides[0];
      offsets_[1] += steps * axes_[i].strides[1];
      if (!wraps) return;
      index_[i] = 0;
    }
  }

 private:
  std::span<const Axis> axes_;
  Ints index_;
  std::array<int64_t, 2> offsets_{};
  int64_t left_ = 1;
};

}  // namespace netgraft
