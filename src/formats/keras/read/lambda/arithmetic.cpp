// Arithmetic and comparisons.
#include <algorithm>
#include <array>
#include <cmath>

#include "formats/keras/read/lambda/expressions.hpp"

namespace netgraft::keras::python {
namespace {

using enum Arithmetic;
using Kind = Sequence::Kind;

struct Spelling {
  std::string_view sign;
  /// keras.ops promotes wherever TensorFlow would raise, and otherwise agrees with it. Empty if there is none.
  std::string_view op;
};

constexpr auto kArithmetic = std::to_array<Spelling>({
    {"+", "ops.Add"},
    {"&", "ops.LogicalAnd"},
    {"//", "ops.FloorDivide"},
    {"<<", ""},
    {"@", "ops.Matmul"},
    {"*", "ops.Multiply"},
    {"%", "ops.Mod"},
    {"|", "ops.LogicalOr"},
    {"**", "ops.Power"},
    {">>", ""},
    {"-", "ops.Subtract"},
    {"/", "tf.truediv"},
    {"^", "ops.LogicalXor"},
    {"/", "tf.truediv"},
});

constexpr auto kComparisons = std::to_array<std::string_view>(
    {"ops.Less", "ops.LessEqual", "ops.Equal", "ops.NotEqual", "ops.Greater", "ops.GreaterEqual"});

[[noreturn]] void refuse_operands(Arithmetic operation, const Object& left, const Object& right) {
  fail("its code applies `{}` to {} and {}", kArithmetic.at(std::to_underlying(operation)).sign, left.describe(),
       right.describe());
}

double real_result(Arithmetic operation, double x, double y) {
  const bool divides = operation == Divide || operation == FloorDivide || operation == Modulo;
  require(y != 0 || !divides, "its code divides by zero");
  const auto remainder = [&] {
    const double truncated = std::fmod(x, y);
    return truncated != 0 && (truncated < 0) != (y < 0) ? truncated + y : truncated;
  };
  switch (operation) {
    case Add:
      return x + y;
    case Subtract:
      return x - y;
    case Multiply:
      return x * y;
    case Divide:
      return x / y;
    case Modulo:
      return remainder();
    case FloorDivide:
      return std::round((x - remainder()) / y);
    case Power:
      require(x >= 0 || y == std::floor(y), "its code makes a complex number");
      return std::pow(x, y);
    default:
      refuse_operands(operation, x, y);
  }
}

int64_t integer_result(Arithmetic operation, int64_t x, int64_t y) {
  constexpr int64_t kBits = 63;
  int64_t result = 0;
  const auto checked = [&](bool overflows) {
    require(!overflows, "its code makes an integer of more than 64 bits");
    return result;
  };
  if (operation == FloorDivide || operation == Modulo) {
    require(y != 0, "its code divides by zero");
    checked(x == INT64_MIN);
    const bool is_rounded_up = x % y != 0 && (x < 0) != (y < 0);
    return operation == Modulo ? (x % y) + (is_rounded_up ? y : 0) : (x / y) - (is_rounded_up ? 1 : 0);
  }
  switch (operation) {
    case Add:
      return checked(__builtin_add_overflow(x, y, &result));
    case Subtract:
      return checked(__builtin_sub_overflow(x, y, &result));
    case Multiply:
      return checked(__builtin_mul_overflow(x, y, &result));
    case And:
      return x & y;
    case Or:
      return x | y;
    case Xor:
      return x ^ y;
    case ShiftLeft:
      return integer_result(Multiply, x, integer_result(Power, 2, y));
    case ShiftRight:
      return integer_result(FloorDivide, x, integer_result(Power, 2, y));
    case Power:
      checked(y < 0 || (y > kBits && (x < -1 || x > 1)));
      result = 1;
      // Of a larger exponent only the parity counts, since the base is then -1, 0 or 1.
      for (int64_t left = y > kBits ? 2 + (y % 2) : y; left > 0; --left) result = integer_result(Multiply, result, x);
      return result;
    default:
      refuse_operands(operation, x, y);
  }
}

Object number_result(Arithmetic operation, const Object& left, const Object& right) {
  const bool is_whole = left.is_integer() && right.is_integer();
  if (!is_whole || operation == Divide || (operation == Power && right.integer() < 0))
    return real_result(operation, left.real(), right.real());
  const int64_t result = integer_result(operation, left.integer(), right.integer());
  const bool is_logical =
      left.is<bool>() && right.is<bool>() && (operation == And || operation == Or || operation == Xor);
  return is_logical ? Object(result != 0) : Object(result);
}

/// What is not a tensor takes the type of the one that is, unless that would cut its fraction off.
Keywords operands_beside_tensor(Tracer& tracer, const Object& left, const Object& right) {
  if (left.is<Value*>() && right.is<Value*>()) return {{"0", left}, {"1", right}};
  DType dtype = (left.is<Value*>() ? left : right).as<Value*>()->dtype();
  const DType other = tracer.natural_dtype(left.is<Value*>() ? right : left);
  if (!is_float(dtype) && is_float(other)) dtype = DType::Float32;
  if (dtype == DType::Bool && other != DType::Bool) dtype = DType::Int32;
  return {{"0", tracer.tensor(left, dtype)}, {"1", tracer.tensor(right, dtype)}};
}

Value* tensor_result(Tracer& tracer, Arithmetic operation, const Object& left, const Object& right) {
  const Keywords operands = operands_beside_tensor(tracer, left, right);
  const std::string_view op = kArithmetic.at(std::to_underlying(operation)).op;
  const bool are_bools = operands.at("0").as<Value*>()->dtype() == DType::Bool;
  if (op.empty() || (op.starts_with("ops.Logical") && !are_bools)) refuse_operands(operation, left, right);
  return tracer.emit(op, operands);
}

Object array_result(Tracer& tracer, Arithmetic operation, const Object& left, const Object& right) {
  const bool has_whole_exponent = operation != Power || (right.is_integer() && right.integer() >= 0);
  const bool is_whole = !is_float(tracer.natural_dtype(left)) && !is_float(tracer.natural_dtype(right)) &&
                        operation != Divide && has_whole_exponent;
  const DType dtype = is_whole ? DType::Int64 : DType::Float64;
  return tracer.array(tensor_result(tracer, operation, tracer.tensor(left, dtype), tracer.tensor(right, dtype)));
}

/// A stored list of integers beside a tuple is a shape. Anywhere else it may have been an array.
Object joined_lists(Tracer& tracer, const Object& left, const Object& right) {
  const auto may_be_array = [](const Object& list, const Object& other) {
    const bool is_beside_tuple = other.is_sequence(Kind::Tuple) || other.is_sequence(Kind::Shape);
    return list.is_sequence(Kind::Stored) &&
           !(is_beside_tuple && std::ranges::all_of(list.items(), &Object::is_integer));
  };
  require(!may_be_array(left, right) && !may_be_array(right, left),
          "its code adds to a stored list, and the file doesn't say whether that was an array");
  Objects items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return tracer.heap.sequence(left.is_sequence(Kind::List) ? Kind::List : Kind::Tuple, items);
}

Object repeated_list(Tracer& tracer, const Object& list, int64_t count) {
  require(!list.is_sequence(Kind::Stored),
          "its code multiplies a stored list, and the file doesn't say whether that was an array");
  Objects items;
  for (int64_t i = 0; i < count; ++i) {
    tracer.heap.spend(1 + list.items().size());
    items.insert(items.end(), list.items().begin(), list.items().end());
  }
  return tracer.heap.sequence(list.is_sequence(Kind::List) ? Kind::List : Kind::Tuple, items);
}

bool is_array_like(const Object& object) { return object.is<Array>() || object.is_sequence(Kind::Stored); }

bool are_equal_objects(Tracer& tracer, const Object& left, const Object& right, int depth) {
  tracer.heap.spend(1);
  require(depth <= kDeepestNesting, "its lists are nested more than {} deep", kDeepestNesting);
  if (left.is<None>() || right.is<None>()) return left.is<None>() && right.is<None>();
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  const auto is_text = [](const Object& object) { return object.is<std::string_view>(); };
  if (is_text(left) && is_text(right)) return left.text() == right.text();
  if ((is_text(left) && right.is_number()) || (left.is_number() && is_text(right))) return false;
  const bool are_lists = left.is<Sequence>() && right.is<Sequence>() && !is_array_like(left) && !is_array_like(right);
  require(are_lists, "its code compares {} with {}", left.describe(), right.describe());
  const bool has_shape = left.is_sequence(Kind::Shape) || right.is_sequence(Kind::Shape);
  if (!has_shape && left.as<Sequence>().kind != right.as<Sequence>().kind) return false;
  return std::ranges::equal(left.items(), right.items(), [&](const Object& first, const Object& second) {
    return are_equal_objects(tracer, first, second, depth + 1);
  });
}

bool are_identical(const Object& left, const Object& right) {
  if (left.is<bool>() && right.is<bool>()) return left.as<bool>() == right.as<bool>();
  if (left.is<Name>() && right.is<Name>()) return left.as<Name>().path == right.as<Name>().path;
  require(left.is<None>() || right.is<None>() || left.is<bool>() || right.is<bool>(),
          "its code applies `is` to {} and {}", left.describe(), right.describe());
  return left.index() == right.index();
}

bool is_among(Tracer& tracer, const Object& wanted, const Object& container) {
  if (container.is<Keywords*>()) return container.as<Keywords*>()->contains(wanted.text());
  return std::ranges::any_of(container.items(),
                             [&](const Object& item) { return are_equal_objects(tracer, wanted, item, 0); });
}

}  // namespace

Object calculate(Tracer& tracer, Arithmetic operation, const Object& left, const Object& right) {
  if (operation == ClassicDivide) {
    const bool is_whole = !is_float(tracer.natural_dtype(left)) && !is_float(tracer.natural_dtype(right));
    operation = is_whole ? FloorDivide : Divide;
  }
  if (left.is_number() && right.is_number()) return number_result(operation, left, right);
  if (left.is<Value*>() || right.is<Value*>()) return tensor_result(tracer, operation, left, right);
  if (operation == Add && left.is<Sequence>() && right.is<Sequence>()) return joined_lists(tracer, left, right);
  if (operation == Multiply && left.is<Sequence>() && right.is_integer())
    return repeated_list(tracer, left, right.integer());
  if (operation == Multiply && left.is_integer() && right.is<Sequence>())
    return repeated_list(tracer, right, left.integer());
  if (operation == Add && left.is<std::string_view>())
    return tracer.heap.text(fmt::format("{}{}", left.text(), right.text()));
  // A list times a dynamic dimension is a longer list.
  const auto is_dimension = [](const Object& object) {
    return object.is<Array>() && object.as<Array>().value->rank() == 0;
  };
  const bool may_repeat = operation == Multiply && ((left.is<Sequence>() && is_dimension(right)) ||
                                                    (right.is<Sequence>() && is_dimension(left)));
  if (may_repeat || (!is_array_like(left) && !is_array_like(right))) refuse_operands(operation, left, right);
  return array_result(tracer, operation, left, right);
}

Object negated(Tracer& tracer, const Object& operand) {
  if (operand.is<Value*>()) return tracer.emit("tf.negative", {{"0", operand}});
  if (operand.is<double>()) return -operand.real();
  return calculate(tracer, Subtract, int64_t{0}, operand);
}

Object inverted(Tracer& tracer, const Object& operand) {
  if (operand.is_integer()) return ~operand.integer();
  require(operand.as<Value*>()->dtype() == DType::Bool, "its code applies `~` to a tensor that is not bool");
  return tracer.emit("tf.logical_not", {{"0", operand}});
}

Object compared(Tracer& tracer, Comparison comparison, const Object& left, const Object& right) {
  using enum Comparison;
  require(comparison <= IsNot, "its code has a comparison that is not supported");
  if (comparison == Is || comparison == IsNot) return are_identical(left, right) == (comparison == Is);
  if (comparison == In || comparison == NotIn) return is_among(tracer, left, right) == (comparison == In);
  const bool is_equality = comparison == Equal || comparison == NotEqual;
  if ((left.is<Value*>() || right.is<Value*>()) && !left.is<None>() && !right.is<None>()) {
    if (is_equality) tracer.require_tensorflow_2("comparing tensors with == or !=");
    return tracer.emit(kComparisons.at(std::to_underlying(comparison)), operands_beside_tensor(tracer, left, right));
  }
  if (is_equality) return are_equal_objects(tracer, left, right, 0) == (comparison == Equal);
  const std::partial_ordering order = left.is_integer() && right.is_integer()
                                          ? std::partial_ordering(left.integer() <=> right.integer())
                                          : left.real() <=> right.real();
  if (comparison == Less) return order < 0;
  if (comparison == LessEqual) return order <= 0;
  return comparison == Greater ? order > 0 : order >= 0;
}

bool is_true(const Object& object) {
  if (object.is<None>()) return false;
  if (object.is_number()) return object.real() != 0;
  if (object.is<std::string_view>()) return !object.text().empty();
  if (object.is<Keywords*>()) return !object.as<Keywords*>()->empty();
  require(!object.is<Array>(), "its code branches on a dynamic dimension or an array; give --input-shapes");
  require(object.is<Sequence>(), "its code branches on {}", object.describe());
  return !object.items().empty();
}

}  // namespace netgraft::keras::python
