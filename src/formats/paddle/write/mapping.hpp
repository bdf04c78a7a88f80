// How ONNX operators become Paddle's. Each file of ops/ ends in its table; lower.cpp joins them.
//
// A mapper returns the values for a node's outputs. It emits Paddle's operators, or simpler ONNX ones, which are mapped
// in turn. Its operands are float32, float64, int32, int64 or bool: narrower types have been widened.
#pragma once

#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/paddle/write/primitives.hpp"
#include "frontend/context.hpp"

namespace netgraft::paddle {

/// A builder that stands before the node that is being mapped. What comes before that is still ONNX.
class Mapping : public Builder {
 public:
  explicit Mapping(Node& source);

  Node& node;
  const Attributes& attributes;

  Value* input(size_t index = 0) const { return node.required_input(index); }
  Value* output() const { return node.output(); }
  bool is_wanted(size_t output) const { return output < node.output_count() && node.output(output)->is_used(); }
  /// The "axis" attribute, counted from the front of input 0.
  int64_t axis(int64_t fallback) const { return normalize_axis(attributes.integer("axis", fallback), input()->rank()); }
  /// Throws, naming `what`, unless the input is constant.
  Ints known_ints(size_t index, std::string_view what) const;

  /// A Paddle operator whose result has the type of the node's.
  Value* emit(std::string_view op, Values operands, Attributes with = {}) {
    return emit_as(output()->type, op, std::move(operands), std::move(with));
  }
  Value* emit_as(const Type& type, std::string_view op, Values operands, Attributes with = {});
  /// For an operand of the form Sizes.
  Value* sizes(Value* vector) { return vector->constant ? vector : cast(vector, DType::Int32); }
};

Values emit(Builder& b, const std::vector<Type>& types, std::string_view op, Values operands,
            Attributes attributes = {});

/// What a mapper takes without widening.
enum class Takes : uint8_t { Numbers, Bools, Anything };

struct Mapper {
  /// With spaces between them.
  std::string_view ops;
  /// Null to spell the operator as for an opset that lacks it.
  Outputs (*map)(Mapping&);
  Takes takes = Takes::Numbers;
};

using Mappers = std::span<const Mapper>;
Mappers control_mappers();
Mappers detection_mappers();
Mappers elementwise_mappers();
Mappers indexing_mappers();
Mappers integer_mappers();
Mappers layer_mappers();
Mappers recurrent_mappers();
Mappers reduction_mappers();
Mappers resize_mappers();
Mappers shape_mappers();
Mappers signal_mappers();
Mappers window_mappers();

/// For a mapper to hand its node to decompose().
inline Outputs decomposed() { return Values(); }

}  // namespace netgraft::paddle
