// The families of Caffe translators. Each file ends in its table; operators.cpp joins them.
#pragma once

#include <span>

#include "formats/caffe/read/ops/layer.hpp"

namespace netgraft::caffe {

using Family = std::span<const Translator>;

Family array_layers();
Family convolution_layers();
Family detection_layers();
Family elementwise_layers();
Family normalization_layers();
Family pooling_layers();
Family proposal_layers();
Family recurrent_layers();
Family region_layers();
Family yolo_layers();

/// A vector as float32 [K, 1].
Value* as_column(Layer& l, Value* x);
/// Appends rows of zeros, up to the int64 [1] `count`.
Value* padded_to(Layer& l, Value* rows, Value* count);

}  // namespace netgraft::caffe
