// Builds the graph that a Lambda layer's code describes, through the translators of `tf.*` and `ops.*`.
#pragma once

#include "formats/keras/read/lambda/object.hpp"
#include "frontend/context.hpp"

namespace netgraft::keras::python {

class Tracer {
 public:
  Tracer(Context& layer, Heap& objects, bool is_old) : c(layer), heap(objects), may_be_tensorflow_1_(is_old) {}

  /// Translates one of Keras's operators. The arguments are named as ops/call.hpp says, and None is left out.
  Values emit_n(std::string_view op, const Keywords& arguments, size_t output_count);
  Value* emit(std::string_view op, const Keywords& arguments) { return emit_n(op, arguments, 1)[0]; }

  /// The type of the first tensor in `object`, or else bool, int64 or float64 for what it holds.
  DType natural_dtype(const Object& object, int depth = 0);
  /// Of a tensor, a number, or a list of them. Without a type, Python's numbers become int32 and float32.
  Value* tensor(const Object& object, std::optional<DType> dtype = std::nullopt);
  /// A Python number if the array is one that is known.
  Object array(Value* content);
  /// A tuple of the dimensions.
  Object shape_of(Value* x);
  /// Of a sequence, a vector of integers, or an iterator, which is then used up.
  Objects items_of(const Object& iterable);
  /// Throws if the file may be from TensorFlow 1, where `what` had another meaning.
  void require_tensorflow_2(std::string_view what) const;

  Context& c;
  Heap& heap;

 private:
  Value* converted(const Object& object, DType dtype, int depth);

  bool may_be_tensorflow_1_;
};

/// Whether there is a tensor in `object`, at any depth.
bool holds_tensor(const Object& object, Heap& heap, int depth = 0);
/// Nothing for None.
std::optional<DType> dtype_in(const Object& object);

}  // namespace netgraft::keras::python
