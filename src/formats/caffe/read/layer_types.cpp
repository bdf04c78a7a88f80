#include "formats/caffe/read/layer_types.hpp"

#include <algorithm>
#include <array>

#include "formats/caffe/read/caffe.hpp"
#include "frontend/lowering.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

struct Pair {
  std::string_view from;
  std::string_view to;
};

/// The types that aren't found by dropping case and underscores.
constexpr auto kOldTypes = std::to_array<Pair>({
    {"accuracy", "Accuracy"},
    {"conv", "Convolution"},
    // Only FCN's early fork had it. That worked out the offsets by itself, so it isn't BVLC's Crop.
    {"crop", "CROP"},
    {"data", "Data"},
    {"hdf5data", "HDF5Data"},
    {"hdf5output", "HDF5Output"},
    {"imagedata", "ImageData"},
    {"images", "ImageData"},
    {"pool", "Pooling"},
    {"windowdata", "WindowData"},
});

/// BVLC's layers and the message that each reads.
constexpr auto kBlocks = std::to_array<Pair>({
    {"AbsVal", ""},
    {"ArgMax", "argmax_param"},
    {"BNLL", ""},
    {"BatchNorm", "batch_norm_param"},
    {"Bias", "bias_param"},
    {"Concat", "concat_param"},
    {"Convolution", "convolution_param"},
    {"Crop", "crop_param"},
    {"Deconvolution", "convolution_param"},
    {"Dropout", "dropout_param"},
    {"ELU", "elu_param"},
    {"Eltwise", "eltwise_param"},
    {"Embed", "embed_param"},
    {"Exp", "exp_param"},
    {"Flatten", "flatten_param"},
    {"InnerProduct", "inner_product_param"},
    {"LRN", "lrn_param"},
    {"LSTM", "recurrent_param"},
    {"Log", "log_param"},
    {"MVN", "mvn_param"},
    {"PReLU", "prelu_param"},
    {"Pooling", "pooling_param"},
    {"Power", "power_param"},
    {"RNN", "recurrent_param"},
    {"ReLU", "relu_param"},
    {"Reduction", "reduction_param"},
    {"Reshape", "reshape_param"},
    {"SPP", "spp_param"},
    {"Scale", "scale_param"},
    {"Sigmoid", "sigmoid_param"},
    {"Slice", "slice_param"},
    {"Softmax", "softmax_param"},
    {"Split", ""},
    {"TanH", "tanh_param"},
    {"Threshold", "threshold_param"},
    {"Tile", "tile_param"},
});

}  // namespace

std::string upgraded_type(std::string_view old_type) {
  std::string key = lowercase(old_type);
  std::erase(key, '_');
  if (const auto found = std::ranges::find(kOldTypes, key, &Pair::from); found != kOldTypes.end()) {
    return std::string(found->to);
  }
  for (const std::string& type : operators().names()) {
    if (lowercase(type) == key) return type;
  }
  return std::string(old_type);
}

bool is_foreign_block(std::string_view type, std::string_view block) {
  if (block == "loss_param" || block == "transform_param") return true;
  const auto own = std::ranges::find(kBlocks, type, &Pair::from);
  return own != kBlocks.end() && own->to != block && std::ranges::contains(kBlocks, block, &Pair::to);
}

bool learns(std::string_view type) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"BN", "BatchNorm", "Bias", "Convolution", "ConvolutionDepthwise", "Deconvolution", "DepthwiseConvolution",
       "Embed", "InnerProduct", "LSTM", "Normalize", "PReLU", "Parameter", "RNN", "Scale"});
  return std::ranges::contains(kTypes, type);
}

}  // namespace netgraft::caffe
