#include "formats/keras/read/lambda/tracer.hpp"

#include <algorithm>

#include "builder/indexing.hpp"
#include "formats/keras/read/arguments.hpp"
#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/ops/call.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::keras::python {
namespace {

/// So that one function makes at most 10,000 operators.
constexpr size_t kStepsPerOperator = 100;

void visit_item(Heap& heap, int depth) {
  require(depth <= kDeepestNesting, "its lists are nested more than {} deep", kDeepestNesting);
  heap.spend(1);
}

DType narrowed(DType dtype) {
  if (dtype == DType::Float64) return DType::Float32;
  return dtype == DType::Int64 ? DType::Int32 : dtype;
}

Json number_as_json(const Object& number) {
  if (number.is<bool>()) return number.as<bool>();
  return number.is<double>() ? Json(number.real()) : Json(number.integer());
}

/// A graph of one node, whose inputs are the tensors among the arguments.
class OneOperator {
 public:
  OneOperator(Tracer& tracer, std::string_view op) : tracer_(tracer), op_(op) {}

  void add(const std::string& name, const Object& value, int depth) {
    visit_item(tracer_.heap, depth);
    if (value.is<None>()) return;
    if (value.is_number()) return arguments_.add(name, number_as_json(value));
    if (value.is<std::string_view>()) return arguments_.attributes.set({name, std::string(value.text())});
    if (value.is<Ellipsis>()) return arguments_.attributes.set({name, std::string("__ellipsis__")});
    if (value.is<Array>()) return add_array(name, value.as<Array>().value);
    if (value.is<Sequence>()) return add_sequence(name, value, depth);
    require(value.is<Value*>(), "its argument '{}' is {}", name, value.describe());
    add_operand(name, value.as<Value*>());
  }

  Values lower(size_t output_count) {
    Context& c = tracer_.c;
    arguments_.insist_on_operands();
    const int version = op_.starts_with("ops.") ? 3 : static_cast<int>(c.int_attr(kVersion));
    Node& node = arguments_.add_node(graph_, std::string(op_), c.source().name, version);
    while (node.output_count() < output_count) node.add_output();
    for (Value* output : node.outputs()) {
      output->name.clear();
      graph_.add_output(output);
    }
    Values results = Lowering(operators(), c.target_opset()).lower_body(graph_, inputs_, c);
    // A mask stays with its tensor, so only a cast may give back the very tensor that it got.
    for (Value*& result : results) {
      const bool is_cast = op_ == "tf.cast" || op_ == "ops.Cast";
      if (!is_cast && std::ranges::contains(inputs_, result)) result = c.op("Identity", {result});
    }
    return results;
  }

 private:
  void add_operand(const std::string& name, Value* value) {
    tracer_.heap.spend(inputs_.size() / kStepsPerOperator);
    inputs_.push_back(value);
    arguments_.set(name, {graph_.add_input("", value->type)});
  }

  void add_array(const std::string& name, Value* content) {
    // TensorFlow's functions convert an array to the type of their tensors.
    if (content->constant && op_.starts_with("tf.")) return arguments_.attributes.set({name, *content->constant});
    add_operand(name, tracer_.c.cast(content, narrowed(content->dtype())));
  }

  void add_sequence(const std::string& name, const Object& value, int depth) {
    const Objects& items = value.items();
    if (value.is_sequence(Sequence::Kind::Slice)) {
      arguments_.attributes.set({name, std::string("__slice__")});
      add(name + ".start", items[0], depth + 1);
      add(name + ".stop", items[1], depth + 1);
      add(name + ".step", items[2], depth + 1);
    } else if (std::ranges::all_of(items, &Object::is_number) && (name != "0" || items.empty())) {
      tracer_.heap.spend(items.size());
      Json numbers = Json::array();
      for (const Object& item : items) numbers.push_back(number_as_json(item));
      arguments_.add(name, numbers);
    } else {
      tracer_.heap.spend(items.size() * kStepsPerOperator);
      arguments_.attributes.set({name + kLengthSuffix, items.size()});
      for (size_t i = 0; i < items.size(); ++i) add(item_name(name, i), items[i], depth + 1);
    }
  }

  Tracer& tracer_;
  std::string_view op_;
  Graph graph_;
  Arguments arguments_;
  Values inputs_;
};

}  // namespace

Values Tracer::emit_n(std::string_view op, const Keywords& arguments, size_t output_count) {
  heap.spend(output_count);
  heap.spend(output_count * kStepsPerOperator);
  OneOperator node(*this, op);
  for (const auto& [name, value] : arguments) node.add(std::string(name), value, 0);
  return node.lower(output_count);
}

DType Tracer::natural_dtype(const Object& object, int depth) {
  visit_item(heap, depth);
  if (object.is<Value*>()) return object.as<Value*>()->dtype();
  if (object.is<Array>()) return object.as<Array>().value->dtype();
  if (object.is<bool>()) return DType::Bool;
  if (object.is_number()) return object.is<double>() ? DType::Float64 : DType::Int64;
  require(object.is<Sequence>(), "{} stands where a tensor or a number is needed", object.describe());
  DType widest = object.items().empty() ? DType::Float64 : DType::Bool;
  for (const Object& item : object.items()) {
    const DType dtype = natural_dtype(item, depth + 1);
    if (holds_tensor(item, heap)) return dtype;
    if (widest == DType::Bool || dtype == DType::Float64) widest = dtype;
  }
  return widest;
}

Value* Tracer::tensor(const Object& object, std::optional<DType> dtype) {
  const DType natural = natural_dtype(object);
  return converted(object, dtype.value_or(holds_tensor(object, heap) ? natural : narrowed(natural)), 0);
}

Value* Tracer::converted(const Object& object, DType dtype, int depth) {
  visit_item(heap, depth);
  if (object.is<Value*>()) return c.cast(object.as<Value*>(), dtype);
  if (object.is<Array>()) return c.cast(object.as<Array>().value, dtype);
  if (object.is<double>()) return c.cast(c.scalar(DType::Float64, object.real()), dtype);
  if (object.is_number()) return c.cast(c.integer(object.integer()), dtype);
  const Objects& items = object.items();
  if (std::ranges::all_of(items, &Object::is_integer)) {
    const Ints numbers = items | std::views::transform(&Object::integer) | std::ranges::to<Ints>();
    return c.constant(Tensor::of_ints(dtype, {std::ssize(items)}, numbers));
  }
  if (std::ranges::all_of(items, &Object::is_number)) {
    const Reals numbers = items | std::views::transform(&Object::real) | std::ranges::to<Reals>();
    return c.constant(Tensor::of_reals(dtype, {std::ssize(items)}, numbers));
  }
  Values rows;
  for (const Object& item : items) rows.push_back(c.unsqueeze(converted(item, dtype, depth + 1), {0}));
  return c.concat(rows, 0);
}

Object Tracer::array(Value* content) {
  const auto known = content->rank() == 0 ? content->known_content() : std::nullopt;
  if (!known) return Array{content};
  return is_float(known->dtype()) ? Object(known->reals()[0]) : Object(known->ints()[0]);
}

Object Tracer::shape_of(Value* x) {
  Objects sizes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const auto size = x->dim(axis).constant();
    if (!size) heap.spend(kStepsPerOperator);
    sizes.push_back(size ? Object(*size) : Object(Array{size_of(c, x, axis)}));
  }
  return heap.sequence(Sequence::Kind::Shape, sizes);
}

Objects Tracer::items_of(const Object& iterable) {
  Objects items;
  if (iterable.is<Iterator*>()) {
    Iterator& iterator = *iterable.as<Iterator*>();
    if (iterator.items == nullptr) iterator.items = &heap.tuple(iterator.generate()).items();
    for (; iterator.next < iterator.items->size(); ++iterator.next) items.push_back((*iterator.items)[iterator.next]);
  } else if (iterable.is<Value*>()) {
    Value* list = iterable.as<Value*>();
    require(list->rank() == 1 && is_integer(list->dtype()) && list->dim(0).is_constant(),
            "its code iterates over a tensor that is not a shape");
    for (int64_t i = 0; i < list->dim(0).value(); ++i) items.emplace_back(emit("tf.getitem", {{"0", list}, {"1", i}}));
  } else {
    items = iterable.items();
  }
  heap.spend(items.size());
  return items;
}

void Tracer::require_tensorflow_2(std::string_view what) const {
  require(!may_be_tensorflow_1_, "{} differs between TensorFlow 1 and 2, and the file doesn't say which it is from",
          what);
}

bool holds_tensor(const Object& object, Heap& heap, int depth) {
  visit_item(heap, depth);
  if (!object.is<Sequence>()) return object.is<Value*>();
  return std::ranges::any_of(object.items(), [&](const Object& item) { return holds_tensor(item, heap, depth + 1); });
}

std::optional<DType> dtype_in(const Object& object) {
  if (object.is<None>()) return std::nullopt;
  const auto dtype = dtype_named(object.text());
  require(dtype && is_arithmetic(*dtype), "the type '{}' is not supported", object.text());
  return dtype;
}

}  // namespace netgraft::keras::python
