// What the translators of neural-network layers share.
#pragma once

#include <string_view>

#include "builder/windows.hpp"
#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// Where a batch of images has its channels.
struct DataFormat {
  int64_t rank;
  bool channels_first = false;

  int64_t channel_axis() const { return channels_first ? 1 : rank - 1; }
  Ints spatial_axes() const { return channels_first ? axis_range(2, rank) : axis_range(1, rank - 1); }
  Value* to_onnx(Builder& b, Value* x) const;
  Value* from_onnx(Builder& b, Value* x) const { return channels_first ? x : b.channels_last(x); }
  /// The spatial entries of a list with one for each axis. Throws, naming `what`, unless the others are 1.
  Ints spatial_entries(const Ints& list, std::string_view what) const;
};

/// Reads the attribute data_format, of an operator on tensors of rank 4 or 5.
DataFormat data_format(Context& c, int64_t rank);
/// `x`, which the operator requires to have this rank. Old graphs often leave the rank of an input open.
Value* of_rank(Builder& b, Value* x, int64_t rank);
/// Reads the attributes padding and explicit_paddings. The lists have an entry for each spatial axis.
Window padded_window(Context& c, const DataFormat& format, Ints kernel, Ints strides, Ints dilations);
/// A scalar is true unless it is zero, and any other tensor unless it is empty.
Value* truth_of(Builder& b, Value* x);
/// An integer `x` in a floating type that holds it exactly, if there is one, as runtimes have few integer kernels.
Value* exactly_as_float(Builder& b, Value* x);
/// For float32 numbers that aren't negative.
Value* round_half_up(Builder& b, Value* x);

}  // namespace netgraft::tensorflow
