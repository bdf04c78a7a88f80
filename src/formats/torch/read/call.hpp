#pragma once

#include <functional>

#include "builder/builder.hpp"
#include "formats/torch/read/operators.hpp"
#include "platform/error.hpp"

namespace netgraft::torch {

class Machine;

/// The value of a view's operand after the view's result number `index` has become `part`.
using PutBack = std::function<Value*(Builder&, Value* whole, Value* part, size_t index)>;

/// What a translator sees: the arguments of one call by their names, and a builder at kLoweringOpset.
class Call : public Builder {
 public:
  Call(Machine& owner, const Builder& builder, std::string_view name, const Overload& overload, Data arguments);

  Machine& machine;
  /// A view sets this if it knows a cheaper way back than to scatter every element.
  PutBack put_back;
  /// Of the results, where the operator's role and family don't say it.
  std::optional<Layout> layout;

  /// Without its namespace, for a translator that serves several.
  std::string_view name() const { return name_; }
  Heap& heap() const;
  const Data& arguments() const { return arguments_; }
  /// Throws if an argument that the translator hasn't read differs from its default.
  void require_all_read() const;

  /// A parameter that this overload lacks is None.
  const Datum& arg(std::string_view parameter);
  const Datum& arg(size_t position);
  bool has(std::string_view parameter) { return !arg(parameter).is(Kind::None); }

  Value* tensor(const Datum& datum);
  /// The first argument, whatever its name.
  Value* self() { return tensor(arg(0)); }
  Value* tensor(std::string_view parameter) { return tensor(arg(parameter)); }
  Value* optional_tensor(std::string_view parameter) { return has(parameter) ? tensor(parameter) : nullptr; }
  Values tensors(std::string_view parameter);

  /// A tensor or a number, in that type.
  Value* operand(const Datum& datum, DType dtype);
  Value* operand(std::string_view parameter, DType dtype) { return operand(arg(parameter), dtype); }
  /// PyTorch's promotion of these tensors and numbers. None counts for nothing.
  DType promoted(const Data& operands);
  /// The `dtype` argument, if there is one.
  DType dtype(DType fallback);

  /// These may be known only at run time: an int64 scalar, and an int64 vector.
  Value* index(std::string_view parameter);
  Value* sizes(std::string_view parameter);

  /// These must be known when converting.
  bool flag(std::string_view parameter) { return has(parameter) && real_arg(parameter) != 0; }
  int64_t int_arg(std::string_view parameter);
  double real_arg(std::string_view parameter);
  std::string text_arg(std::string_view parameter) { return arg(parameter).text(); }
  /// None is empty. With a `count`, one number stands for that many, and any other length is an error.
  Ints ints_arg(std::string_view parameter, std::optional<size_t> count = std::nullopt);
  /// Counted from the front. As in PyTorch, a scalar has an axis 0.
  int64_t axis(std::string_view parameter, const Value* x, int64_t added_axes = 0);
  /// Sorted. None and [] mean all, and a scalar has none.
  Ints axes(std::string_view parameter, const Value* x);

 private:
  std::string_view name_;
  const Overload& overload_;
  Data arguments_;
  uint64_t read_ = 0;
};

DType promote(DType left, DType right);
/// The type itself if it is a floating one, and otherwise float32.
inline DType floating(DType dtype) { return is_float(dtype) ? dtype : DType::Float32; }

}  // namespace netgraft::torch
