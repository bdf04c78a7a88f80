// The table of operators, which TorchScript and torch.export share, and how a call finds its overload.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "formats/torch/read/datum.hpp"

namespace netgraft::torch {

class Call;

/// What a translator returns: new tensors, as one, as a list or as a braced tuple; or else a datum.
struct Result {
  Result(Value* tensor) : datum{Kind::Tensor}, values{tensor} {}
  Result(Values list) : datum{Kind::List}, values(std::move(list)) {}
  Result(std::initializer_list<Value*> tuple) : datum{Kind::Tuple}, values(tuple) {}
  Result(const Datum& ready) : datum(ready), is_new(false) {}
  static Result complex(Value* real, Value* imaginary) {
    Result result{real, imaginary};
    result.datum.kind = Kind::Complex;
    return result;
  }

  Datum datum;
  Values values;
  bool is_new = true;
};

/// How an operator's results relate to its first operand. From Moves on, it can work on each part of complex tensors.
enum class Role : uint8_t {
  Computes,
  Holds,       ///< It keeps or passes on its operands without looking at them.
  Moves,       ///< New tensors, linear in the operand.
  Views,       ///< Windows on the operand's memory.
  Reshapes,    ///< A view of all the elements in their order.
  MayReshape,  ///< The same if the strides allow it, and otherwise a copy.
  Measures,    ///< It reads sizes alone.
};

/// One overload. The first in the table that fits the arguments is taken.
struct Operator {
  /// With spaces between aliases. They are in aten unless they say otherwise, as "prim::min" does.
  std::string_view names;
  /// "self, dim:i=0, out=None", with PyTorch's names and defaults. The letter after a colon, where overloads need one,
  /// is the kind: b bool, i int, n number, s text, l ints, T tensor, X tensor or number, C complex, Z any of these
  /// three, Q quantised tensor, L list or tuple, D dict, A anything. `self` and `input` are tensors by default. A `?`
  /// also allows None. An argument that the translator doesn't read must have its default, unless its name starts with
  /// `~`.
  std::string_view signature;
  Result (*translate)(Call&);
  Role role = Role::Computes;
};

struct Parameter {
  std::string_view name;
  char kind = 'A';
  bool allows_none = false;
  bool is_inert = false;
  /// Unset if it is required.
  Datum fallback;
};

struct Overload {
  const Operator* row;
  std::vector<Parameter> parameters;
  /// Whether its results are contiguous if its operands are.
  bool is_dense;
};

struct Arguments {
  /// The last ones are for `keywords`.
  Data values;
  Strings keywords;

  size_t positional_count() const { return values.size() - keywords.size(); }
  /// Removes that argument. None if there is none.
  Datum take(std::string_view keyword);
};

/// Empty if there is no such operator. `name` is as in "aten::add".
std::span<const Overload> overloads_of(std::string_view name);
/// One datum for each parameter, if the arguments fit.
std::optional<Data> bind(const Overload& overload, const Arguments& arguments);

}  // namespace netgraft::torch
