#include "formats/paddle/read/ops/arrays.hpp"

#include <algorithm>

#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

std::optional<Values> known_items(const Value* array) {
  require(array->type.kind == Type::Kind::Sequence, "a tensor array is needed where there is {}",
          array->type.to_string());
  if (array->produced_by("SequenceEmpty") != nullptr) return Values();
  const Node* construction = array->produced_by("SequenceConstruct");
  return construction != nullptr ? std::optional(construction->inputs()) : std::nullopt;
}

Value* array_of(Builder& b, const Values& items, DType dtype) {
  return items.empty() ? b.op("SequenceEmpty", {}, {{"dtype", dtype}}) : b.op("SequenceConstruct", items);
}

Value* length_of(Builder& b, Value* array) {
  const auto items = known_items(array);
  return items ? b.integer(std::ssize(*items)) : b.op("SequenceLength", {array});
}

bool is_length_of(const Value* index, const Value* array) {
  while (index->produced_by("Reshape") != nullptr || index->produced_by("Unsqueeze") != nullptr) {
    index = index->producer()->input(0);
  }
  return index->produced_by("SequenceLength") != nullptr && index->producer()->input(0) == array;
}

Outputs create(Context& c) { return array_of(c, {}, type_attr(c, "dtype", DType::Float32)); }
Outputs length(Context& c) { return c.unsqueeze(length_of(c, c.input(0)), {0}); }
Outputs read(Context& c) { return array_item(c, c.input(0), c.input(1)); }
Outputs slice_array(Context& c) {
  return array_slice(c, c.input(0), required_ints(c, 1, "starts"), required_ints(c, 2, "ends"));
}

/// Paddle would fill a gap before the index with tensors that can't be read. ONNX stops with an error there.
Outputs write(Context& c) {
  Value* array = c.input(0);
  Value* item = c.input(1);
  Value* index = as_index(c, c.input(2));
  if (auto items = known_items(array)) {
    if (const auto known = constant_ints(index)) {
      const int64_t place = known->at(0);
      require(place >= 0 && place <= std::ssize(*items), "it writes item {} of an array of {}", place, items->size());
      items->resize(std::max<size_t>(items->size(), place + 1));
      (*items)[place] = item;
      return array_of(c, *items, item->dtype());
    }
    if (items->empty()) array = empty_sequence_of(c, item->type);
  }
  if (is_length_of(index, array)) return c.op("SequenceInsert", {array, item});
  const auto erase = [&](Builder& b) { return Values{b.op("SequenceErase", {array, index})}; };
  const auto keep = [&](Builder&) { return Values{array}; };
  Value* without = conditional(c, c.op("Less", {index, length_of(c, array)}), erase, keep)[0];
  return c.op("SequenceInsert", {without, item, index});
}

Outputs pop(Context& c) {
  Value* array = c.input(0);
  const int64_t index = c.int_attr("index", -1);
  Value* item = array_item(c, array, c.integer(index));
  auto items = known_items(array);
  if (!items) return {c.op("SequenceErase", {array, c.integer(index)}), item};
  items->erase(items->begin() + normalize_axis(index, std::ssize(*items)));
  return {array_of(c, *items, array->dtype()), item};
}

/// The second result has each item's size along the axis.
Outputs join(Context& c) {
  Value* array = c.input(0);
  const int64_t axis = c.int_attr("axis", 0);
  const bool stacks = c.flag("use_stack");
  Value* joined = nullptr;
  if (auto items = known_items(array)) {
    for (Value*& item : *items) item = stacks ? c.unsqueeze(item, {axis}) : item;
    joined = c.concat(*items, axis);
  } else {
    joined = c.op("ConcatFromSequence", {array}, {{"axis", axis}, {"new_axis", stacks}});
  }
  if (!c.is_output_used(1)) return joined;
  const auto note_size = [&](Builder& b, Value* index, const Values&) {
    return Values{size_of(b, b.op("SequenceAt", {array, index}), axis)};
  };
  return {joined, c.cast(iterate(c, length_of(c, array), {}, {}, note_size)[0], DType::Int32)};
}

}  // namespace

Value* array_item(Builder& b, Value* array, Value* index) {
  const auto items = known_items(array);
  const auto known = constant_ints(index);
  if (!items || !known) return b.op("SequenceAt", {array, as_index(b, index)});
  const int64_t count = std::ssize(*items);
  require(known->size() == 1 && known->at(0) >= -count && known->at(0) < count,
          "it reads past the end of an array of {}", count);
  return (*items)[normalize_axis(known->at(0), count)];
}

Value* array_slice(Builder& b, Value* array, Value* start, Value* end) {
  Value* all = positions(b, length_of(b, array));
  Value* chosen = b.op("Slice", {all, start, end});
  if (const auto indices = constant_ints(chosen); indices && known_items(array)) {
    return array_of(b, permuted(*known_items(array), *indices), array->dtype());
  }
  const auto copy = [&](Builder& inner, Value* index, const Values& state) {
    return Values{inner.op("SequenceInsert", {state[0], inner.op("SequenceAt", {array, inner.gather(chosen, index)})})};
  };
  return iterate(b, b.op("Size", {chosen}), {empty_sequence_of(b, array->type)}, {}, copy)[0];
}

Family array_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"array_length", "lod_array_length", length},
      {"array_pop", "", pop},
      {"array_read slice_array_dense", "read_from_array", read, "X I"},
      {"array_to_tensor", "tensor_array_to_tensor", join, "X", "Out OutIndex"},
      {"array_write_", "write_to_array", write, "&Out X I"},
      {"create_array", "", create},
      {"slice_array", "", slice_array},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
