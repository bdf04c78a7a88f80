#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "builder/builder.hpp"
#include "platform/error.hpp"

namespace netgraft {

class Lowering;

/// What a translator sees: one source node with its operands already in ONNX, and a builder at kLoweringOpset.
///
/// A translator reads every attribute of its node, or calls ignore() with a reason beside it. One that is left unread
/// fails the conversion. To refuse a node, call fail() or require(); the driver says which node it was.
class Context : public Builder {
 public:
  Context(const Builder& builder, const Node& node, Values inputs, Lowering& lowering, int target_opset);

  /// The source operator, for a translator that serves several.
  const std::string& source_op() const { return node_.op; }
  /// For looking at the source graph. Attributes read this way don't count as read.
  const Node& source() const { return node_; }
  /// The opset that the file will have, for where no one form serves both old and new ones.
  int target_opset() const { return target_opset_; }

  const Values& inputs() const { return inputs_; }
  /// Throws if there is none.
  Value* input(size_t index) const;
  /// Null if there is none.
  Value* optional_input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  /// These throw, naming `what`, unless the input is known when converting.
  Tensor constant_input(size_t index, std::string_view what) const;
  Ints ints_input(size_t index, std::string_view what) const { return constant_input(index, what).ints(); }
  int64_t int_input(size_t index, std::string_view what) const;
  /// Outputs that nothing reads may be returned as null, or left off the end.
  bool is_output_used(size_t index) const { return index < node_.output_count() && node_.output(index)->is_used(); }

  bool has_attr(std::string_view name) const { return node_.attributes.has(name); }
  bool flag(std::string_view name, bool fallback = false) { return read(name).flag(name, fallback); }
  int64_t int_attr(std::string_view name, auto... fallback) { return read(name).integer(name, fallback...); }
  double real_attr(std::string_view name, auto... fallback) { return read(name).real(name, fallback...); }
  std::string text_attr(std::string_view name, auto... fallback) { return read(name).text(name, fallback...); }
  DType dtype_attr(std::string_view name, auto... fallback) { return read(name).dtype(name, fallback...); }
  Ints ints_attr(std::string_view name) { return read(name).ints(name); }
  Ints ints_attr(std::string_view name, Ints fallback) { return read(name).ints(name, std::move(fallback)); }
  Reals reals_attr(std::string_view name) { return read(name).reals(name); }
  Strings strings_attr(std::string_view name) { return read(name).strings(name); }
  Tensor tensor_attr(std::string_view name) { return read(name).tensor(name); }
  /// Throws unless the value is among `choices`. A missing attribute gives the first.
  std::string choice_attr(std::string_view name, std::initializer_list<std::string_view> choices);
  /// For an attribute that has no bearing on the result.
  void ignore(std::string_view name) { read(name); }
  bool was_read(std::string_view name) const;

  /// Lowers a region of the source node through `into`, with `arguments` for its inputs. Returns its outputs.
  Values lower_region(const Graph& region, const Values& arguments, Builder& into);
  /// The ONNX form of any source value that is defined before this node.
  Value* lowered(const Value* source_value) const;

 private:
  const Attributes& read(std::string_view name);

  const Node& node_;
  Values inputs_;
  Lowering& lowering_;
  int target_opset_;
  Strings read_;
};

/// A translator's results: `return y;` or `return {values, indices};`.
struct Outputs {
  Outputs(Value* value) : values{value} {}
  Outputs(Values list) : values(std::move(list)) {}
  Outputs(std::initializer_list<Value*> list) : values(list) {}
  Values values;
};

struct Translator {
  std::string_view op;
  Outputs (*translate)(Context&);
};

/// An operator's name as a template argument, for translators such as `direct<"Abs">`.
template <size_t N>
struct OpName {
  consteval OpName(const char (&literal)[N]) {
    for (size_t i = 0; i < N; ++i) letters[i] = literal[i];
  }
  constexpr std::string_view view() const { return {letters, N - 1}; }
  char letters[N]{};
};

/// For a source operator that is the ONNX operator `op`, input for input.
template <OpName op>
Outputs direct(Context& c) {
  return c.op(op.view(), c.inputs());
}

}  // namespace netgraft
