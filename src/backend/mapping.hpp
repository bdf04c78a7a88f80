// How ONNX operators become those of a target that has its own.
//
// A mapper returns the values for a node's outputs. It emits the target's operators, or simpler ONNX ones, which are
// mapped in turn. Operands of types that it doesn't take have been widened.
#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "backend/legalize.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "frontend/context.hpp"

namespace netgraft {

/// What a mapper takes without widening. Numbers have 32 or 64 bits, and codes are int8, uint8 and int16. Each kind
/// includes those before it.
enum class Takes : uint8_t { Numbers, Bools, Codes, Anything };

struct MappingRules {
  std::string_view title;
  /// Of the target's nodes.
  std::string_view domain;
  DType widest_float;
  /// Throws if no tensor of the target can be like this one.
  void (*check_type)(const Value* value);
  /// The operator that copies a loop's operands, if the loop would write into them.
  std::string_view copy_for_loop;
  /// Of a recurrent layer.
  int64_t most_unrolled_steps = 0;
};

/// A builder that stands before the node that is being mapped. What comes before that is still ONNX.
class Mapping : public Builder {
 public:
  Mapping(Node& source, const MappingRules& target_rules);

  Node& node;
  const Attributes& attributes;
  const MappingRules& rules;

  Value* input(size_t index = 0) const { return node.required_input(index); }
  Value* output() const { return node.output(); }
  bool is_wanted(size_t output) const { return output < node.output_count() && node.output(output)->is_used(); }
  /// The "axis" attribute, counted from the front of input 0.
  int64_t axis(int64_t fallback) const { return normalize_axis(attributes.integer("axis", fallback), input()->rank()); }
  /// Throws, naming `what`, unless the input is constant.
  Ints known_ints(size_t index, std::string_view what) const;
  Ints reduced_axes() const;
  bool keeps_axes() const { return attributes.flag("keepdims", true); }

  /// An operator of the target whose result has the type of the node's.
  Value* emit(std::string_view op, Values operands, Attributes with = {}) {
    return emit_as(output()->type, op, std::move(operands), std::move(with));
  }
  Value* emit_as(const Type& type, std::string_view op, Values operands, Attributes with = {});
  Values emit_n(const std::vector<Type>& types, std::string_view op, Values operands, Attributes with = {});
  /// For an operand that is a constant or a vector of int32.
  Value* sizes(Value* vector) { return vector->constant ? vector : cast(vector, DType::Int32); }
};

Values emit_in(std::string_view domain, Builder& b, const std::vector<Type>& types, std::string_view op,
               Values operands, Attributes attributes);

struct Mapper {
  /// With spaces between them.
  std::string_view ops;
  /// Null to spell the operator as for an opset that lacks it.
  Outputs (*map)(Mapping&);
  Takes takes = Takes::Numbers;
};

using Mappers = std::span<const Mapper>;

/// For a mapper to hand its node to decompose().
inline Outputs decomposed() { return Values(); }
/// For a mapper to hand its node to the one of spellings.hpp.
Outputs spelled(Mapping& c);

/// A target's mappers, and the shared spellings for the operators that those leave.
class MapperTable {
 public:
  MapperTable(const MappingRules& rules, std::initializer_list<Mappers> families);

  bool knows(const Node& node) const { return mappers_.contains(node.qualified_op()); }
  /// As Dialect::rewrite().
  bool map(Node& node) const;
  /// For the nodes that have no mapper.
  Refusals unknown_operators(const Graph& graph) const;
  /// Sorted.
  Strings operators() const;

 private:
  MappingRules rules_;
  std::map<std::string_view, const Mapper*> mappers_;
};

/// Gives the node's uses to `results`, and erases it.
void replace_outputs(Node& node, const Values& results);

}  // namespace netgraft
