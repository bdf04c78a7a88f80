// Python's built-in functions, and what `math` and NumPy do to numbers.
#include <algorithm>
#include <cmath>

#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"

namespace netgraft::keras::python {
namespace {

int64_t whole_number(double value) {
  require(std::abs(value) < 0x1p63, "{} is no integer of 64 bits", value);
  return static_cast<int64_t>(value);
}

/// A tensor is refused, since the name may then be that of a function that was imported from a framework.
Objects listed(Call& call, const Object& iterable) {
  require(!iterable.is<Value*>(), "it is given a tensor");
  return call.tracer.items_of(iterable);
}

Object to_int(Call& call) {
  const Object& x = call["x"];
  if (x.is<Array>()) return call.tracer.array(call.tracer.tensor(x, DType::Int64));
  return x.is<double>() ? whole_number(x.real()) : x.integer();
}

Object to_float(Call& call) {
  const Object& x = call["x"];
  if (x.is<Array>()) return call.tracer.array(call.tracer.tensor(x, DType::Float64));
  if (!x.is<std::string_view>()) return x.real();
  require(x.text() == "inf" || x.text() == "-inf", "the string '{}' is not supported", x.text());
  return x.text() == "inf" ? HUGE_VAL : -HUGE_VAL;
}

Object to_sequence(Call& call) {
  const Objects items = call["iterable"].is<None>() ? Objects() : call.tracer.items_of(call["iterable"]);
  return call.function == "list" ? call.tracer.heap.list(items) : call.tracer.heap.tuple(items);
}

Object length(Call& call) {
  const Object& x = call["x"];
  if (x.is<Keywords*>()) return std::ssize(*x.as<Keywords*>());
  if (x.is<Value*>()) return item_at(call.tracer, call.tracer.shape_of(x.as<Value*>()), int64_t{0});
  return std::ssize(x.items());
}

Object absolute(Call& call) {
  const Object& x = call["x"];
  if (x.is<Value*>()) return call.tracer.emit("tf.abs", {{"0", x}});
  return std::signbit(x.real()) ? negated(call.tracer, x) : x;
}

Object integer_range(Call& call) {
  const bool has_start = !call["stop"].is<None>();
  const int64_t stop = call[has_start ? "stop" : "start"].integer();
  const int64_t step = call["step"].integer();
  Objects items;
  for (Object i = has_start ? call["start"].integer() : 0; step > 0 ? i.integer() < stop : i.integer() > stop;
       i = calculate(call.tracer, Arithmetic::Add, i, step)) {
    call.tracer.heap.spend(1);
    items.push_back(i);
  }
  return call.tracer.heap.list(items);
}

Object make_slice(Call& call) {
  Objects bounds = call["*bounds"].items();
  if (bounds.size() == 1) bounds.insert(bounds.begin(), None{});
  bounds.resize(3);
  return call.tracer.heap.sequence(Sequence::Kind::Slice, bounds);
}

Object zipped(Call& call) {
  std::vector<Objects> columns;
  for (const Object& iterable : call["*iterables"].items()) columns.push_back(call.tracer.items_of(iterable));
  Objects rows;
  const size_t count = columns.empty() ? 0 : std::ranges::min(columns | std::views::transform(&Objects::size));
  for (size_t i = 0; i < count; ++i) {
    Objects row;
    for (const Objects& column : columns) row.push_back(column[i]);
    rows.push_back(call.tracer.heap.tuple(row));
  }
  return call.tracer.heap.list(rows);
}

Object enumerated(Call& call) {
  Objects rows;
  for (const Object& item : call.tracer.items_of(call["iterable"]))
    rows.push_back(
        call.tracer.heap.tuple({calculate(call.tracer, Arithmetic::Add, call["start"], std::ssize(rows)), item}));
  return call.tracer.heap.list(rows);
}

Object reversed_list(Call& call) {
  const Objects items = listed(call, call["iterable"]);
  return call.tracer.heap.list({items.rbegin(), items.rend()});
}

Object total(Call& call) {
  Object sum = call["start"];
  for (const Object& item : listed(call, call["iterable"])) sum = calculate(call.tracer, Arithmetic::Add, sum, item);
  return sum;
}

Object product(Call& call) {
  Object result = int64_t{1};
  for (const Object& item : listed(call, call["iterable"])) {
    require(item.is_number() || item.is<Array>(), "it is given {}", item.describe());
    result = calculate(call.tracer, Arithmetic::Multiply, result, item);
  }
  return result;
}

Object extreme_number(Call& call) {
  Objects items = call["*values"].items();
  if (items.size() == 1) items = listed(call, items[0]);
  require(!items.empty(), "it is given nothing");
  const auto best = call.function == "max" ? std::ranges::max_element(items, {}, &Object::real)
                                           : std::ranges::min_element(items, {}, &Object::real);
  return *best;
}

Object power(Call& call) { return calculate(call.tracer, Arithmetic::Power, call["x"], call["y"]); }

/// Only whether something is a list or a tuple can be told.
Object is_instance(Call& call) {
  const Object& x = call["object"];
  const Objects classes = call["class"].is<Sequence>() ? call["class"].items() : Objects{call["class"]};
  bool takes_list = false;
  bool takes_tuple = false;
  for (const Object& type : classes) {
    const std::string_view name = type.as<Name>().path;
    require(name == "list" || name == "tuple", "only `list` and `tuple` are supported");
    takes_list = takes_list || name == "list";
    takes_tuple = takes_tuple || name == "tuple";
  }
  if (x.is_sequence(Sequence::Kind::List)) return takes_list;
  if (x.is_sequence(Sequence::Kind::Tuple)) return takes_tuple;
  require(!x.is<Sequence>(), "the file doesn't say what class the sequence has");
  return false;
}

Object print_nothing(Call& /*call*/) { return None{}; }

Object real_function(Call& call) {
  const std::string_view name = call.function.substr(call.function.find('.') + 1);
  Tracer& tracer = call.tracer;
  require(!holds_tensor(call["x"], tracer.heap), "it is given a tensor");
  const std::string op = fmt::format("ops.{}{}", static_cast<char>(name[0] - 'a' + 'A'), name.substr(1));
  Value* y = tracer.emit(op, {{"0", tracer.tensor(call["x"], DType::Float64)}});
  const bool gives_integer = call.function == "math.floor" || call.function == "math.ceil";
  return tracer.array(gives_integer ? tracer.c.cast(y, DType::Int64) : y);
}

/// An array with a type of its own is as good as a tensor.
Object numpy_array(Call& call) {
  Tracer& tracer = call.tracer;
  require(!holds_tensor(call["object"], tracer.heap), "it is given a tensor");
  const DType dtype = dtype_in(call["dtype"]).value_or(tracer.natural_dtype(call["object"]));
  Value* content = tracer.tensor(call["object"], dtype);
  return dtype == DType::Int64 || dtype == DType::Float64 ? tracer.array(content) : Object(content);
}

}  // namespace

Signatures python_signatures() {
  return {
      {{"abs"}, {"x"}, absolute},
      {{"enumerate"}, {"iterable", {"start", 0}}, enumerated},
      {{"float"}, {"x"}, to_float},
      {{"int"}, {"x"}, to_int},
      {{"isinstance"}, {"object", "class"}, is_instance},
      {{"len"}, {"x"}, length},
      {{"list", "tuple"}, {"iterable"}, to_sequence},
      {{"max", "min"}, {"*values"}, extreme_number},
      {{"pow"}, {"x", "y"}, power},
      {{"print"}, {"*values"}, print_nothing},
      {{"range", "xrange"}, {"start", "stop", {"step", 1}}, integer_range},
      {{"reversed"}, {"iterable"}, reversed_list},
      {{"slice"}, {"*bounds"}, make_slice},
      {{"sum"}, {"iterable", {"start", 0}}, total},
      {{"zip"}, {"*iterables"}, zipped},
      {{"math.prod", "np.prod"}, {"iterable"}, product},
      {{"math.ceil", "math.cos", "math.exp", "math.floor", "math.log", "math.sin", "math.sqrt", "np.ceil", "np.cos",
        "np.exp", "np.floor", "np.log", "np.sin", "np.sqrt"},
       {"x"},
       real_function},
      {{"np.array", "np.asarray"}, {"object", "dtype"}, numpy_array},
  };
}

}  // namespace netgraft::keras::python
