// Python's numbers. What isn't worked out here goes through the tensor operator of the same name, in 64 bits.
#include <cmath>

#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Datum boxed(Call& c, const Datum& number, Kind kind) {
  return c.machine.tensor(c.operand(number, dtype_of_number(kind)));
}

Datum through_tensors(Call& c, std::string_view op, Kind kind) {
  Data operands;
  for (size_t i = 0; i < c.arguments().size(); ++i) operands.push_back(boxed(c, c.arg(i), kind));
  return Datum::of(c.tensor(c.machine.call(fmt::format("aten::{}", op), operands)));
}

Kind widest_kind(Call& c) { return std::max(c.arg(0).kind, c.arg(1).kind); }
bool are_known(Call& c) { return std::ranges::all_of(c.arguments(), &Datum::is_known_number); }

template <typename Operation>
Result arithmetic(Call& c) {
  const Kind kind = std::max(widest_kind(c), Kind::Int);
  if (!are_known(c)) return through_tensors(c, c.name(), kind);
  if (kind == Kind::Float) return Datum::of(Operation()(c.arg(0).known_real(), c.arg(1).known_real()));
  return Datum::of(static_cast<int64_t>(
      Operation()(static_cast<uint64_t>(c.arg(0).integer), static_cast<uint64_t>(c.arg(1).integer))));
}

template <typename Comparison>
Result compare_numbers(Call& c) {
  const Kind kind = widest_kind(c);
  if (!are_known(c)) return through_tensors(c, c.name(), kind);
  return Datum::of(kind == Kind::Float ? Comparison()(c.arg(0).known_real(), c.arg(1).known_real())
                                       : Comparison()(c.arg(0).integer, c.arg(1).integer));
}

template <typename Operation, bool deciding>
Result logic(Call& c) {
  const Kind kind = widest_kind(c);
  if (are_known(c)) return Datum{kind, Operation()(c.arg(0).known_integer(), c.arg(1).known_integer())};
  for (const size_t side : {0, 1}) {
    if (kind == Kind::Bool && c.arg(side).value == nullptr)
      return c.arg(side) == Datum::of(deciding) ? c.arg(side) : c.arg(1 - side);
  }
  return through_tensors(c, c.name(), kind);
}

template <OpName op, Kind lowest>
Result division(Call& c) {
  if (c.arg(1).is_known_number() && c.arg(1).known_real() == 0 && widest_kind(c) != Kind::Float &&
      lowest != Kind::Float)
    throw Raised{"division by zero"};
  return through_tensors(c, op.view(), std::max(widest_kind(c), lowest));
}

template <OpName op>
Result as_tensors_do(Call& c) {
  return through_tensors(c, op.view().empty() ? c.name() : op.view(), widest_kind(c));
}

Result as_floats_do(Call& c) { return through_tensors(c, c.name(), Kind::Float); }

/// TorchScript's power is a float, but one of sizes in an exported program is an int.
Result power(Call& c) {
  const bool stays_whole = widest_kind(c) == Kind::Int && c.machine.is_exported;
  return through_tensors(c, "pow", stays_whole ? Kind::Int : Kind::Float);
}

Result rounded_number(Call& c) {
  if (!c.arg(0).is(Kind::Float)) return c.arg(0);
  return Datum::of(c.operand(through_tensors(c, c.name(), Kind::Float), DType::Int64));
}

Result negation(Call& c) {
  return are_known(c) ? Datum::of(c.arg(0).known_real() == 0)
                      : Datum::of(c.op("Not", {c.operand(c.arg(0), DType::Bool)}));
}

template <Kind kind>
Result converted(Call& c) {
  const Datum& given = c.arg(0);
  if (given.is(kind)) return given;
  if (given.is_known_number() && kind == Kind::Bool) return Datum::of(given.known_real() != 0);
  return Datum::of(as_scalar(c, c.operand(given, dtype_of_number(kind))));
}

Result parsed(Call& c) {
  const std::string& text = c.arg(0).text();
  require(text == "inf" || text == "-inf" || text == "nan", "it can't read a number from {:?}", text);
  return Datum::of(text == "nan" ? std::nan("") : text == "inf" ? kInfinity : -kInfinity);
}

Kind kind_of(DType dtype) { return dtype == DType::Bool ? Kind::Bool : is_float(dtype) ? Kind::Float : Kind::Int; }
Datum number_in(Builder& b, Value* x) {
  return Datum::of(as_scalar(b, b.cast(x, dtype_of_number(kind_of(x->dtype())))));
}
Result tensor_item(Call& c) { return number_in(c, c.self()); }

Datum listed(Call& c, Value* x) {
  if (x->rank() == 0) return number_in(c, x);
  const int64_t length = length_of_list(x, "elements");
  c.heap().spend(length);
  Data items;
  for (int64_t i = 0; i < length; ++i) items.push_back(listed(c, c.gather(x, c.integer(i))));
  return c.heap().list(items);
}

Result to_list(Call& c) { return listed(c, c.self()); }
Result to_tensor(Call& c) { return boxed(c, c.arg(0), c.arg(0).kind); }

Result range_length(Call& c) {
  const auto apply = [&](std::string_view op, const Datum& a, const Datum& b) { return c.machine.call(op, {a, b}); };
  const Datum zero = Datum::of(int64_t{0});
  const Datum below = apply("aten::floordiv", apply("aten::sub", c.arg("lo"), c.arg("hi")), c.arg("step"));
  return apply("prim::max", apply("aten::sub", zero, below), zero);
}

Result quotient_and_remainder(Call& c) {
  return c.heap().tuple(
      {c.machine.call("aten::floordiv", c.arguments()), c.machine.call("aten::remainder", c.arguments())});
}

Result derive_index(Call& c) {
  return c.machine.call("aten::add", {c.arg("start"), c.machine.call("aten::mul", {c.arg("index"), c.arg("step")})});
}

}  // namespace

Family number_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"add", "a:n, b:n", arithmetic<std::plus<>>},
      {"sub", "a:n, b:n", arithmetic<std::minus<>>},
      {"mul", "a:n, b:n", arithmetic<std::multiplies<>>},
      {"eq", "a:n, b:n", compare_numbers<std::equal_to<>>},
      {"ne", "a:n, b:n", compare_numbers<std::not_equal_to<>>},
      {"lt", "a:n, b:n", compare_numbers<std::less<>>},
      {"le", "a:n, b:n", compare_numbers<std::less_equal<>>},
      {"gt", "a:n, b:n", compare_numbers<std::greater<>>},
      {"ge", "a:n, b:n", compare_numbers<std::greater_equal<>>},
      {"__and__", "a:n, b:n", logic<std::bit_and<>, false>},
      {"__or__", "a:n, b:n", logic<std::bit_or<>, true>},
      {"__not__", "self:n", negation},
      {"div", "a:n, b:n", division<"div", Kind::Float>},
      {"floordiv", "a:n, b:n", division<"floor_divide", Kind::Int>},
      {"remainder", "a:n, b:n", division<"remainder", Kind::Int>},
      {"divmod", "~x:n, ~y:n", quotient_and_remainder},
      {"pow", "a:n, b:n", power},
      {"prim::min", "a:n, b:n", as_tensors_do<"minimum">},
      {"prim::max", "a:n, b:n", as_tensors_do<"maximum">},
      {"__xor__ __lshift__ __rshift__", "a:n, b:n", as_tensors_do<"">},
      {"neg positive prim::abs", "a:n", as_tensors_do<"">},
      {"sqrt exp log log2 log10 log1p sin cos tan tanh erf isnan isinf isfinite round", "a:n", as_floats_do},
      {"floor ceil", "a:n", rounded_number},
      {"Int IntImplicit", "a:X", converted<Kind::Int>},
      {"Float FloatImplicit", "a:X", converted<Kind::Float>},
      {"Float", "a:s", parsed},
      {"Bool is_nonzero", "self:X", converted<Kind::Bool>},
      {"item _local_scalar_dense ScalarImplicit", "self", tensor_item},
      {"prim::tolist", "self", to_list},
      {"prim::NumToTensor", "a:n", to_tensor},
      {"__range_length", "lo, hi, step", range_length},
      {"__derive_index", "index, start, step", derive_index},
  });
  return kOperators;
}

}  // namespace netgraft::torch
