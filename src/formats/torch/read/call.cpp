#include "formats/torch/read/call.hpp"

#include <algorithm>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/torch/read/machine.hpp"
#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {
namespace {

int category_of(DType dtype) {
  return dtype == DType::Undefined ? 0 : dtype == DType::Bool ? 1 : is_integer(dtype) ? 2 : 3;
}

auto about(std::string_view parameter) {
  return [parameter] { return fmt::format("its argument {}", parameter); };
}

bool means_the_same(const Datum& given, const Datum& fallback) {
  if (given.is_known_number() && fallback.is_number()) return given.known_real() == fallback.known_real();
  return given.is_sequence() && fallback.is_sequence() ? given.items() == fallback.items() : given == fallback;
}

}  // namespace

DType promote(DType left, DType right) {
  if (left == right) return left;
  if (category_of(left) != category_of(right)) return category_of(left) > category_of(right) ? left : right;
  if (bit_width(left) != bit_width(right)) return bit_width(left) > bit_width(right) ? left : right;
  return is_float(left) ? DType::Float32 : DType::Int16;
}

Call::Call(Machine& owner, const Builder& builder, std::string_view name, const Overload& overload, Data arguments)
    : Builder(builder),
      machine(owner),
      name_(name.substr(name.rfind(':') + 1)),
      overload_(overload),
      arguments_(std::move(arguments)) {}

Heap& Call::heap() const { return machine.heap; }

void Call::require_all_read() const {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const Parameter& parameter = overload_.parameters[i];
    if ((read_ >> i & 1) != 0 || parameter.is_inert || means_the_same(arguments_[i], parameter.fallback)) continue;
    fail("argument {} = {} is not supported", parameter.name, to_string(arguments_[i]));
  }
}

const Datum& Call::arg(size_t position) {
  static constexpr Datum kNone{Kind::None};
  if (position >= arguments_.size()) return kNone;
  read_ |= uint64_t{1} << position;
  return arguments_[position];
}

const Datum& Call::arg(std::string_view parameter) {
  return arg(std::ranges::find(overload_.parameters, parameter, &Parameter::name) - overload_.parameters.begin());
}

Value* Call::tensor(const Datum& datum) { return machine.read(datum); }

Values Call::tensors(std::string_view parameter) {
  Values all;
  for (const Datum& item : arg(parameter).items()) all.push_back(tensor(item));
  return all;
}

Value* Call::operand(const Datum& datum, DType dtype) {
  return datum.is_number() ? number_as(*this, datum, dtype) : cast(tensor(datum), dtype);
}

DType Call::promoted(const Data& operands) {
  // A lesser rank of operand counts only if it is of a higher category.
  DType tensors = DType::Undefined;
  DType scalars = DType::Undefined;
  DType numbers = DType::Undefined;
  for (const Datum& whole : operands) {
    const Datum& datum = whole.is(Kind::Complex) ? whole.items()[0] : whole;
    if (datum.is_number()) {
      numbers = promote(numbers, datum.is(Kind::Float) ? DType::Float32 : dtype_of_number(datum.kind));
    } else if (!datum.is(Kind::None)) {
      const Value* x = tensor(datum);
      DType& group = x->has_rank() && x->rank() == 0 ? scalars : tensors;
      group = promote(group, x->dtype());
    }
  }
  return std::ranges::max({tensors, scalars, numbers}, {}, category_of);
}

DType Call::dtype(DType fallback) {
  const DType chosen = has("dtype") ? dtype_from_code(int_arg("dtype")) : fallback;
  require(is_arithmetic(chosen), "it can't make a tensor of type {}; build that with torch.complex", chosen);
  return chosen;
}

Value* Call::index(std::string_view parameter) { return as_index(*this, operand(parameter, DType::Int64)); }

Value* Call::sizes(std::string_view parameter) {
  const Datum& list = arg(parameter);
  if (!list.is_sequence()) return as_index_list(*this, operand(list, DType::Int64));
  if (list.is_open_list()) return op("ConcatFromSequence", {list.cell->content.value}, {{"axis", 0}, {"new_axis", 1}});
  if (std::ranges::all_of(list.items(), &Datum::is_known_number)) return ints(ints_arg(parameter));
  Values parts;
  for (const Datum& item : list.items()) parts.push_back(as_index_list(*this, operand(item, DType::Int64)));
  return concat(parts, 0);
}

int64_t Call::int_arg(std::string_view parameter) {
  return in_context(about(parameter), [&] { return arg(parameter).known_integer(); });
}

double Call::real_arg(std::string_view parameter) {
  const Datum& given = arg(parameter);
  const Datum number = given.is(Kind::Tensor) ? Datum::of(as_scalar(*this, tensor(given))) : given;
  return in_context(about(parameter), [&] { return number.known_real(); });
}

Ints Call::ints_arg(std::string_view parameter, std::optional<size_t> count) {
  return in_context(about(parameter), [&] {
    const Datum& given = arg(parameter);
    Ints numbers;
    if (given.is_number()) {
      numbers.push_back(given.known_integer());
    } else if (!given.is(Kind::None)) {
      for (const Datum& item : given.items()) numbers.push_back(item.known_integer());
    }
    if (count && numbers.size() == 1) numbers = Ints(*count, numbers[0]);
    require(!count || numbers.size() == *count, "it has {} numbers for {}", numbers.size(), count.value_or(0));
    return numbers;
  });
}

int64_t Call::axis(std::string_view parameter, const Value* x, int64_t added_axes) {
  return normalize_axis(int_arg(parameter), std::max<int64_t>(x->rank() + added_axes, 1));
}

Ints Call::axes(std::string_view parameter, const Value* x) {
  const Ints given = ints_arg(parameter);
  return given.empty() || x->rank() == 0 ? all_axes(x) : distinct_axes(given, x);
}

}  // namespace netgraft::torch
