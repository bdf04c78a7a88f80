// What the reader knows about types of layer.
#pragma once

#include <string>
#include <string_view>

namespace netgraft::caffe {

/// The current name of a V0 type such as "conv" or a V1 type such as INNER_PRODUCT.
std::string upgraded_type(std::string_view old_type);
/// Whether Caffe would pass over the message `block` in this type of layer, as belonging to another.
bool is_foreign_block(std::string_view type, std::string_view block);
/// Whether it is a supported type that can have weights.
bool learns(std::string_view type);

}  // namespace netgraft::caffe
