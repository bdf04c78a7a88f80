// Subscripts, attributes and methods.
#include <algorithm>

#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"

namespace netgraft::keras::python {
namespace {

size_t place_in(const Objects& items, int64_t index) {
  const int64_t size = std::ssize(items);
  require(index >= -size && index < size, "its code takes item {} of {}", index, size);
  return index < 0 ? index + size : index;
}

Objects sliced(const Objects& items, const Objects& slice) {
  const int64_t size = std::ssize(items);
  const int64_t step = slice[2].is<None>() ? 1 : std::clamp(slice[2].integer(), -size - 1, size + 1);
  require(step != 0, "its code slices with a step of 0");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Object& given, int64_t fallback) {
    if (given.is<None>()) return fallback;
    return std::clamp(given.integer() < 0 ? given.integer() + size : given.integer(), lowest, highest);
  };
  const int64_t stop = bound(slice[1], step > 0 ? highest : lowest);
  Objects taken;
  for (int64_t i = bound(slice[0], step > 0 ? lowest : highest); step > 0 ? i < stop : i > stop; i += step)
    taken.push_back(items[i]);
  return taken;
}

/// Keras's backends disagree on what a list or a bool means there.
Value* subscripted(Tracer& tracer, Value* x, const Object& key) {
  const bool is_tuple = key.is_sequence(Sequence::Kind::Tuple);
  const Objects parts = is_tuple ? key.items() : Objects{key};
  for (const Object& part : parts) {
    const bool is_list = part.is<Sequence>() && !part.is_sequence(Sequence::Kind::Slice);
    const bool is_mask = part.is<bool>() || (part.is<Value*>() && part.as<Value*>()->dtype() == DType::Bool);
    require(!is_list && !is_mask && !part.is<double>(), "its code subscripts a tensor with {}",
            is_mask ? "a mask" : part.describe());
  }
  return tracer.emit("tf.getitem", {{"0", x}, {"1", tracer.heap.tuple(parts)}});
}

std::optional<Object> attribute_of_tensor(Tracer& tracer, Value* x, std::string_view name) {
  if (name == "shape" || name == "_keras_shape") return tracer.shape_of(x);
  if (name == "dtype") return name_of(x->dtype());
  if (name == "ndim") return x->rank();
  return std::nullopt;
}

std::optional<Object> attribute_of_sequence(const Object& sequence, std::string_view name) {
  const Objects& items = sequence.items();
  if (sequence.is_sequence(Sequence::Kind::Shape) && (name == "ndims" || name == "rank")) return std::ssize(items);
  if (sequence.is_sequence(Sequence::Kind::Shape) && name == "dims") return sequence;
  // The result of top_k() is the only named tuple.
  if (items.size() == 2 && name == "values") return items[0];
  if (items.size() == 2 && name == "indices") return items[1];
  return std::nullopt;
}

std::optional<Object> call_on_list(Tracer& tracer, Objects& items, std::string_view name, const Objects& arguments) {
  if (name == "append" && arguments.size() == 1) {
    items.push_back(arguments[0]);
    return None{};
  }
  if (name == "extend" && arguments.size() == 1) {
    std::ranges::copy(tracer.items_of(arguments[0]), std::back_inserter(items));
    return None{};
  }
  tracer.heap.spend(items.size());
  if (name == "insert" && arguments.size() == 2) {
    const auto place = std::ssize(sliced(items, {None{}, arguments[0].integer(), None{}}));
    items.insert(items.begin() + place, arguments[1]);
    return None{};
  }
  if (name != "pop" || arguments.size() > 1) return std::nullopt;
  const auto place = items.begin() + place_in(items, arguments.empty() ? -1 : arguments[0].integer());
  const Object item = *place;
  items.erase(place);
  return item;
}

}  // namespace

Object item_at(Tracer& tracer, const Object& container, const Object& key) {
  if (container.is<Value*>()) return subscripted(tracer, container.as<Value*>(), key);
  if (container.is<Array>()) return tracer.array(subscripted(tracer, container.as<Array>().value, key));
  if (container.is<Keywords*>()) {
    const Keywords& entries = *container.as<Keywords*>();
    require(entries.contains(key.text()), "its code takes the entry '{}' of a dict that has none", key.text());
    return entries.at(key.text());
  }
  if (container.is_sequence(Sequence::Kind::Stored) && key.is_sequence(Sequence::Kind::Tuple))
    return item_at(tracer, Array{tracer.tensor(container, tracer.natural_dtype(container))}, key);
  const Objects& items = container.items();
  require(!container.is_sequence(Sequence::Kind::Slice), "its code subscripts a slice");
  if (!key.is_sequence(Sequence::Kind::Slice)) return items[place_in(items, key.integer())];
  return tracer.heap.sequence(container.as<Sequence>().kind, sliced(items, key.items()));
}

void store_item(const Object& container, const Object& key, const Object& value) {
  if (container.is<Keywords*>()) {
    (*container.as<Keywords*>())[key.text()] = value;
    return;
  }
  require(container.is_sequence(Sequence::Kind::List), "its code assigns to an item of {}",
          container.is<Sequence>() ? "a stored list" : container.describe());
  container.items()[place_in(container.items(), key.integer())] = value;
}

Object attribute_of(Tracer& tracer, const Object& object, std::string_view name) {
  if (object.is<Name>()) return resolve_name(fmt::format("{}.{}", object.as<Name>().path, name), tracer.heap);
  std::optional<Object> found;
  if (object.is<Value*>()) found = attribute_of_tensor(tracer, object.as<Value*>(), name);
  if (object.is<Sequence>()) found = attribute_of_sequence(object, name);
  // Of TensorFlow 1's dimensions, and of element types.
  if ((object.is<int64_t>() || object.is<Array>()) && name == "value") found = object;
  if (object.is<std::string_view>() && (name == "name" || name == "base_dtype")) found = object;
  return found ? *found : Method{tracer.heap.variable(object), name};
}

Object call_method(Tracer& tracer, const Method& method, const Objects& arguments) {
  const Object& self = *method.self;
  if (self.is<Value*>() && method.name == "get_shape" && arguments.empty()) return tracer.shape_of(self.as<Value*>());
  // It only states what the graph knows already.
  if (self.is<Value*>() && method.name == "set_shape") return None{};
  if (self.is<Sequence>() && method.name == "as_list" && arguments.empty()) return tracer.heap.list(self.items());
  if (self.is_sequence(Sequence::Kind::List)) {
    if (const auto result = call_on_list(tracer, self.items(), method.name, arguments)) return *result;
  }
  fail("its code calls the method '{}' of {}, which is not supported", method.name, self.describe());
}

}  // namespace netgraft::keras::python
