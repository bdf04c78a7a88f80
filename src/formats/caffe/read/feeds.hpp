// The ways in which a net declares its inputs.
#pragma once

#include <vector>

#include "formats/caffe/read/net.hpp"

namespace netgraft::caffe {

/// The net's own `input` fields, as an Input layer.
LayerDefinition declared_inputs(const TextField& file);
/// Sets the feeds of a layer that only supplies data. Its type, tops and parameters are already set.
void find_feeds(const TextField& layer, LayerDefinition& defined);
/// Constant DummyData is the input where there is no other, as in nets that were written for timing.
void feed_dummy_data_if_alone(std::vector<LayerDefinition>& layers);
/// An input of no stated shape that a convolution reads becomes a batch of images of any size. If it has another number
/// of axes, the convolution's weights won't fit.
void assume_images(std::vector<LayerDefinition>& layers);

}  // namespace netgraft::caffe
