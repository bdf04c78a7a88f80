// One of TensorFlow's nodes inside a model of another format.
#pragma once

#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// Of a serialised NodeDef.
Attributes attributes_of_node(std::string definition);
Values translate_node(Context& c, std::string_view op, const Values& inputs, size_t output_count,
                      Attributes attributes = {});

}  // namespace netgraft::tensorflow
