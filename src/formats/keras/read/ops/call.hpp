// How translators read a layer's options and the arguments of its call.
//
// Each is a named operand if it is a tensor of the model, and otherwise an attribute. None is neither. Positional
// arguments are named "0", "1" and so on, and what is nested has a dotted name: "0.1", "initial_state.0", "cell.units".
// A list of numbers alone or of strings alone is one attribute, and any other list states its length.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/tensorflow/read/lone_node.hpp"
#include "frontend/context.hpp"

namespace netgraft::keras {

/// The reader's notes. The underscore keeps them out of the nodes of --keep-unsupported.
inline constexpr const char* kOperandNames = "_operands";
inline constexpr const char* kVersion = "_version";
inline constexpr const char* kPolicy = "_policy";

inline constexpr const char* kWeight = "weight";
inline constexpr const char* kLengthSuffix = "#";
/// Of an attribute that stands for an operand, so that one that no translator reads fails the conversion.
inline constexpr const char* kTensorSuffix = " (a tensor)";

inline std::string item_name(std::string_view list, size_t index) { return fmt::format("{}.{}", list, index); }

inline bool is_keras_3(Context& c) { return c.int_attr(kVersion) >= 3; }
/// For a layer that would round its floats to the type of its policy.
void require_float_policy(Context& c);

/// Null if there is none.
Value* operand(Context& c, std::string_view name);
/// The operands `name`.0, `name`.1 and so on, or `name` alone.
Values operands(Context& c, std::string_view name);
bool is_given(const Context& c, const std::string& name);
/// The first of `names` that is given, or else the first.
std::string given_name(const Context& c, std::initializer_list<const char*> names);
/// The length of a list that is not one attribute.
std::optional<size_t> length_of(Context& c, const std::string& name);

/// These take Python's integers for floats, and one number for a list of one.
double number(Context& c, const std::string& name, std::optional<double> fallback = std::nullopt);
Ints integers(Context& c, const std::string& name);
/// With one entry for each of `count` axes.
Ints integers(Context& c, const std::string& name, size_t count, std::optional<int64_t> fallback = std::nullopt);
/// Numbers as they are written, as int64 or float64 unless they came with a type. Nothing for an operand.
std::optional<Tensor> literal(Context& c, const std::string& name);
/// An operand, a literal, or a list of both. A literal is converted to `dtype`.
Value* tensor(Context& c, const std::string& name, DType dtype);
std::optional<DType> dtype_option(Context& c, const std::string& name);

/// The type that the layer's policy computes in.
DType compute_dtype(Context& c, const std::string& prefix = "");
/// Floats take the layer's type, as Keras casts them on the way in, and other types stay.
Value* autocast(Context& c, Value* x);
/// The layer's one input: as it is, after autocast(), and in the layer's type whatever it was.
Value* raw_input(Context& c);
inline Value* input(Context& c) { return autocast(c, raw_input(c)); }
inline Value* real_input(Context& c) { return c.cast(raw_input(c), compute_dtype(c)); }
/// A bool tensor, or null.
Value* mask_operand(Context& c, std::string_view name = "mask");

/// Hands out a layer's weights in the order in which Keras creates them.
class Weights {
 public:
  explicit Weights(Context& c) : c_(c), all_(operands(c, kWeight)) {}

  /// Throws unless there is one more, of this shape. A size that isn't a number may be anything.
  Value* next(const Shape& shape, DType dtype);
  /// Of any shape.
  Value* next(DType dtype);
  /// Throws if any is left.
  void finish() const;

 private:
  Context& c_;
  Values all_;
  size_t taken_ = 0;
};

/// Where a batch of images or sequences has its channels.
struct Format {
  /// Reads data_format.
  Format(Context& c, int64_t spatial_rank, const std::string& prefix = "");

  Ints spatial_axes() const { return channels_first ? axis_range(2, rank + 2) : axis_range(1, rank + 1); }
  /// Throws unless `x` has the rank.
  Value* checked(Value* x) const;
  Value* to_onnx(Builder& b, Value* x) const { return channels_first ? checked(x) : b.channels_first(checked(x)); }
  Value* from_onnx(Builder& b, Value* x) const { return channels_first ? x : b.channels_last(x); }

  int64_t rank;
  bool channels_first;
};

/// The number of spatial axes in a name such as Conv2DTranspose.
int64_t spatial_rank(const Context& c);

/// Translates one of TensorFlow's operators.
inline Value* tf_op(Context& c, std::string_view op, const Values& inputs, Attributes attributes = {}) {
  return tensorflow::translate_node(c, op, inputs, 1, std::move(attributes))[0];
}

}  // namespace netgraft::keras
