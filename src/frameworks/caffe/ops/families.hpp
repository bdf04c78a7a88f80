// The families of Caffe translators. Each file ends in its table; operators.cpp joins them.
#pragma once

#include <span>

#include "frameworks/caffe/ops/layer.hpp"

namespace netgraft::caffe {

using Family = std::span<const Translator>;

Family array_layers();
Family convolution_layers();
Family detection_layers();
Family elementwise_layers();
Family normalization_layers();
Family pooling_layers();
Family recurrent_layers();
Family region_layers();

}  // namespace netgraft::caffe
