#include "formats/tensorflow/read/ops/lists.hpp"

#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/regions.hpp"

namespace netgraft::tensorflow {
namespace {

Value* list_input(Context& c, size_t index) {
  require(c.input(index)->type.kind == Type::Kind::Sequence, "input {} is not a list that the graph makes itself",
          index);
  // These restate the types of the list, or are there to be checked against it.
  for (const char* name : {"element_dtype", "dtype", "shape_type", "num_elements", "element_shape"}) c.ignore(name);
  return c.input(index);
}

/// An item that was never set reads as zeros. A size that isn't known is 0 until the first item is set.
Value* blank_list(Builder& b, Value* length, Value* item_shape, DType dtype) {
  require(dtype != DType::Undefined, "lists of lists, and of other variants, are not supported");
  const bool is_ranked = item_shape != nullptr && item_shape->rank() == 1;
  Value* sizes = is_ranked ? b.cast(item_shape, DType::Int64) : b.ints({0});
  if (!is_non_negative(sizes)) sizes = b.op("Max", {sizes, b.integer(0)});
  Value* zero = dtype == DType::String ? b.constant(Tensor::of_strings({}, {""})) : b.scalar(dtype, 0);
  return list_of_rows(b, b.fill(b.concat({as_index_list(b, length), sizes}, 0), zero));
}

/// Gives a blank list the shape of its first item.
Value* fit_for(Builder& b, Value* list, Value* item_shape) {
  return is_blank(list) ? blank_list(b, length_of(b, list), item_shape, list->dtype()) : list;
}

Value* item_at(Builder& b, Value* list, Value* index) {
  Value* rows = rows_of(list);
  return rows != nullptr ? gather_batched(b, rows, as_index(b, index), 0, 0)
                         : b.op("SequenceAt", {list, as_index(b, index)});
}

Value* resized(Builder& b, Value* list, Value* length, Value* filler) {
  const auto is_short = [&](Builder& in, const Values& state) {
    return in.op("Less", {length_of(in, state[0]), length});
  };
  const auto append = [&](Builder& in, const Values& state) {
    return Values{in.op("SequenceInsert", {state[0], filler})};
  };
  return while_loop(b, {list}, is_short, append)[0];
}

Value* with_item(Builder& b, Value* list, Value* index, Value* item, bool may_grow) {
  index = as_index(b, index);
  if (item->has_rank()) list = fit_for(b, list, b.shape_of(item));
  if (may_grow) {
    Value* filler = item->dtype() == DType::String ? item : b.fill(b.shape_of(item), b.scalar_like(item, 0));
    list = resized(b, list, b.add(index, b.integer(1)), filler);
  }
  if (Value* rows = rows_of(list); rows != nullptr && rows->has_rank() && item->has_rank() &&
                                   std::ranges::equal(std::span(rows->shape()).subspan(1), item->shape())) {
    return list_of_rows(b, b.op("ScatterND", {rows, as_index_list(b, index), item}));
  }
  return b.op("SequenceInsert", {b.op("SequenceErase", {list, index}), item, index});
}

/// The list gets an item more where that is possible, because ONNX can't join an empty list.
Value* joined(Builder& b, Value* list, bool on_new_axis) {
  Type item{list->dtype(), list->type.shape};
  if (item.shape && !item.shape->empty() && !on_new_axis) item.shape->front() = 0;
  const bool is_padded = item.fixed_shape() && item.dtype != DType::String;
  if (is_padded) list = b.op("SequenceInsert", {list, zeros_of(b, item)});
  Value* all = b.op("ConcatFromSequence", {list}, {{"axis", 0}, {"new_axis", on_new_axis}});
  return is_padded && on_new_axis ? b.slice(all, 0, 0, -1) : all;
}

Value* stacked(Builder& b, Value* list) { return rows_of(list) != nullptr ? rows_of(list) : joined(b, list, true); }

Value* concatenated_items(Builder& b, Value* list) {
  return rows_of(list) != nullptr ? merge_axes(b, rows_of(list), 0, 2) : joined(b, list, false);
}

/// Whether `indices` is 0, 1, ... up to `count`.
bool counts_up_to(const Value* indices, const Value* count) {
  while (indices->produced_by("Cast") != nullptr) indices = indices->producer()->input(0);
  const auto wanted = elements_of(count);
  if (!wanted) return false;
  if (const auto listed = constant_ints(indices))
    return wanted->front() == std::ssize(*listed) && *listed == axis_range(0, std::ssize(*listed));
  const Node* range = indices->produced_by("Range");
  return range != nullptr && constant_scalar(range->input(0)) == 0 && constant_scalar(range->input(2)) == 1 &&
         elements_of(range->input(1)) == wanted;
}

Value* gathered(Builder& b, Value* list, Value* indices) {
  if (counts_up_to(indices, length_of(b, list))) return stacked(b, list);
  if (rows_of(list) != nullptr) return gather_batched(b, rows_of(list), indices, 0, 0);
  const auto read = [&](Builder& in, Value* number, const Values&) {
    return Values{item_at(in, list, in.gather(indices, number))};
  };
  return iterate(b, size_of(b, indices, 0), {}, {}, read)[0];
}

Value* scattered(Builder& b, Value* list, Value* indices, Value* rows, bool may_grow) {
  Value* count = size_of(b, rows, 0);
  Value* length = length_of(b, list);
  const bool covers = elements_of(length) == elements_of(count) || (may_grow && constant_scalar(length) == 0);
  if (covers && counts_up_to(indices, count)) return list_of_rows(b, rows);
  const auto write = [&](Builder& in, Value* number, const Values& state) {
    return Values{
        with_item(in, state[0], in.gather(indices, number), gather_batched(in, rows, number, 0, 0), may_grow)};
  };
  return iterate(b, count, {fit_for(b, list, b.sizes_of(rows, axis_range(1, rows->rank())))}, {}, write)[0];
}

Outputs reserve(Context& c) {
  c.ignore("shape_type");  // Of input 0.
  const bool is_empty = c.source_op() == "EmptyTensorList";
  return blank_list(c, is_empty ? c.integer(0) : c.input(1), c.input(0), c.dtype_attr("element_dtype"));
}

Outputs from_tensor(Context& c) {
  for (const char* of_the_inputs : {"element_dtype", "shape_type"}) c.ignore(of_the_inputs);
  return list_of_rows(c, c.input(0));
}

Outputs scatter_into_new(Context& c) {
  c.ignore("shape_type");  // Of input 2.
  Value* length = c.source_op().ends_with("V2") ? c.op("Max", {as_index(c, c.input(3)), c.integer(0)}) : c.integer(0);
  return scattered(c, blank_list(c, length, nullptr, c.dtype_attr("element_dtype")), c.input(1), c.input(0), true);
}

Outputs scatter_into(Context& c) { return scattered(c, list_input(c, 0), c.input(2), c.input(1), true); }

Outputs get_item(Context& c) { return item_at(c, fit_for(c, list_input(c, 0), c.input(2)), c.input(1)); }

Outputs set_item(Context& c) {
  return with_item(c, list_input(c, 0), c.input(1), c.input(2), c.flag("resize_if_index_out_of_bounds"));
}

Outputs push(Context& c) {
  Value* item = c.input(1);
  Value* list = list_input(c, 0);
  return c.op("SequenceInsert", {item->has_rank() ? fit_for(c, list, c.shape_of(item)) : list, item});
}

Outputs pop(Context& c) { return {c.op("SequenceErase", {list_input(c, 0)}), item_at(c, c.input(0), c.integer(-1))}; }

Outputs resize(Context& c) {
  Value* list = list_input(c, 0);
  Value* length = as_index(c, c.input(1));
  if (Value* rows = rows_of(list)) return list_of_rows(c, with_length(c, rows, 0, length));
  const auto is_long = [&](Builder& b, const Values& state) { return b.op("Less", {length, length_of(b, state[0])}); };
  const auto shorten = [](Builder& b, const Values& state) { return Values{b.op("SequenceErase", {state[0]})}; };
  return resized(c, while_loop(c, {list}, is_long, shorten)[0], length, zeros_of(c, {list->dtype(), list->type.shape}));
}

Outputs stack(Context& c) { return stacked(c, fit_for(c, list_input(c, 0), c.input(1))); }
Outputs gather_items(Context& c) { return gathered(c, fit_for(c, list_input(c, 0), c.input(2)), c.input(1)); }
Outputs concat_items(Context& c) { return concatenated_items(c, list_input(c, 0)); }

template <size_t list>
Outputs length(Context& c) {
  return c.cast(length_of(c, list_input(c, list)), DType::Int32);
}

/// The flow stands for the content, so the handle is never read.
Outputs new_array(Context& c) {
  // These decide only which programs fail. Writes read dynamic_size from here.
  for (const char* name : {"clear_after_read", "identical_element_shapes", "tensor_array_name", "dynamic_size"})
    c.ignore(name);
  Value* item_shape = c.has_attr("element_shape") ? c.ints(c.ints_attr("element_shape")) : nullptr;
  return {c.integer(0), blank_list(c, c.input(0), item_shape, c.dtype_attr("dtype"))};
}

bool array_may_grow(const Context& c) {
  const Node* array = past_identities(c.source().input(0))->producer();
  return array == nullptr || array->op != "TensorArrayV3" || array->attributes.flag("dynamic_size");
}

Outputs read_array(Context& c) { return item_at(c, list_input(c, 2), c.input(1)); }
Outputs write_array(Context& c) { return with_item(c, list_input(c, 3), c.input(1), c.input(2), array_may_grow(c)); }
Outputs gather_array(Context& c) { return gathered(c, list_input(c, 2), c.input(1)); }
Outputs scatter_array(Context& c) { return scattered(c, list_input(c, 3), c.input(1), c.input(2), array_may_grow(c)); }

Outputs concat_array(Context& c) {
  c.ignore("element_shape_except0");  // Checked against the items.
  return concatenated_items(c, list_input(c, 1));
}

Value* split_rows(Builder& b, Value* x, Value* lengths) {
  return b.op("SplitToSequence", {x, b.cast(lengths, DType::Int64)});
}

Outputs split_list(Context& c) {
  for (const char* of_the_inputs : {"element_dtype", "shape_type"}) c.ignore(of_the_inputs);
  return split_rows(c, c.input(0), c.input(2));
}

Outputs split_array(Context& c) { return split_rows(c, c.input(1), c.input(2)); }

}  // namespace

Value* list_of_rows(Builder& b, Value* rows) { return b.op("SplitToSequence", {rows}, {{"keepdims", 0}}); }

Value* rows_of(const Value* list) {
  const Node* split = list->produced_by("SplitToSequence");
  return split != nullptr && split->input(1) == nullptr ? split->input(0) : nullptr;
}

Value* length_of(Builder& b, Value* list) {
  return rows_of(list) != nullptr ? size_of(b, rows_of(list), 0) : b.op("SequenceLength", {list});
}

bool is_blank(const Value* list) {
  const Value* rows = rows_of(list);
  return rows != nullptr && rows->has_rank() && std::ranges::contains(std::span(rows->shape()).subspan(1), Dim(0));
}

Family list_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"EmptyTensorList", reserve},
      {"TensorArrayConcatV3", concat_array},
      {"TensorArrayGatherV3", gather_array},
      {"TensorArrayReadV3", read_array},
      {"TensorArrayScatterV3", scatter_array},
      {"TensorArraySizeV3", length<1>},
      {"TensorArraySplitV3", split_array},
      {"TensorArrayV3", new_array},
      {"TensorArrayWriteV3", write_array},
      {"TensorListConcatV2", concat_items},
      {"TensorListFromTensor", from_tensor},
      {"TensorListGather", gather_items},
      {"TensorListGetItem", get_item},
      {"TensorListLength", length<0>},
      {"TensorListPopBack", pop},
      {"TensorListPushBack", push},
      {"TensorListReserve", reserve},
      {"TensorListResize", resize},
      {"TensorListScatter", scatter_into_new},
      {"TensorListScatterIntoExistingList", scatter_into},
      {"TensorListScatterV2", scatter_into_new},
      {"TensorListSetItem", set_item},
      {"TensorListSplit", split_list},
      {"TensorListStack", stack},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
