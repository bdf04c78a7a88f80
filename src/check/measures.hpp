// What a tensor holds, and how far two are apart.
#pragma once

#include <array>
#include <string>

#include "ir/tensor.hpp"

namespace netgraft {

/// Of the finite elements.
struct Statistics {
  double lowest = 0;
  double highest = 0;
  double mean = 0;
  double deviation = 0;
  int64_t non_finite = 0;
};
Statistics statistics_of(const Tensor& tensor);

/// Equal infinities agree, and so do two NaNs.
struct Difference {
  /// Why elements can't be paired, such as that the shapes differ. The errors are then infinite.
  std::string obstacle;
  /// The largest magnitude in either, apart from the huge numbers that stand for a mask.
  double scale = 0;
  double largest = 0;
  double mean = 0;
  int64_t worst_element = 0;
  /// How many errors are 0, below 1e-8 of the scale, below 1e-7 and so on. The last counts those of 1e-1 and more.
  std::array<int64_t, 10> decades{};

  /// The largest error as a share of the scale.
  double error() const;
};
Difference difference_of(const Tensor& a, const Tensor& b);

/// Among the slices along any axis that lie between 0 and 1, as the scores do beside a detector's boxes.
double largest_error_in_probabilities(const Tensor& a, const Tensor& b);

/// For each pair of elements of two arithmetic tensors of one size.
Reals absolute_errors(const Tensor& a, const Tensor& b);

}  // namespace netgraft
