// Subscripts, gathers and one-hot encoding, of keras.ops and of TensorFlow.
#include "builder/indexing.hpp"

#include <array>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

/// Python's subscript, as the operands and masks of a StridedSlice.
class Subscript {
 public:
  explicit Subscript(Context& c) : c_(c) {}

  void add(const std::string& name) {
    const auto* kind = std::get_if<std::string>(c_.source().attributes.find(name));
    if (!is_given(c_, name)) return append(new_axes_);
    if (kind == nullptr) return add_index(tensor(c_, name, DType::Int64));
    if (c_.choice_attr(name, {"__slice__", "__ellipsis__"}) == "__ellipsis__") return append(ellipses_);
    const auto bound = [&](const char* part, int64_t fallback, int64_t* open) {
      if (is_given(c_, name + part)) return as_index_list(c_, tensor(c_, name + part, DType::Int64));
      if (open != nullptr) *open |= bit();
      return c_.ints({fallback});
    };
    ends_.push_back(bound(".stop", 0, &open_ends_));
    steps_.push_back(bound(".step", 1, nullptr));
    begins_.push_back(bound(".start", 0, &open_begins_));
  }

  void add_index(Value* index) {
    require(index->rank() == 0, "a subscript that is an array is not supported; use take() or gather()");
    append(indices_);
    begins_.back() = as_index_list(c_, index);
  }

  Value* apply(Value* x) {
    return tf_op(c_, "StridedSlice", {x, c_.concat(begins_, 0), c_.concat(ends_, 0), c_.concat(steps_, 0)},
                 {{"begin_mask", open_begins_},
                  {"end_mask", open_ends_},
                  {"ellipsis_mask", ellipses_},
                  {"new_axis_mask", new_axes_},
                  {"shrink_axis_mask", indices_}});
  }

 private:
  int64_t bit() const {
    require(begins_.size() < 32, "its subscript is too long");
    return int64_t{1} << begins_.size();
  }

  void append(int64_t& mask) {
    mask |= bit();
    begins_.push_back(c_.ints({0}));
    ends_.push_back(c_.ints({0}));
    steps_.push_back(c_.ints({1}));
  }

  Context& c_;
  Values begins_, ends_, steps_;
  int64_t open_begins_ = 0, open_ends_ = 0, ellipses_ = 0, new_axes_ = 0, indices_ = 0;
};

Outputs get_item(Context& c) {
  const std::string key = given_name(c, {"1", "key", "slice_spec"});
  require(operand(c, key) == nullptr || operand(c, key)->dtype() != DType::Bool,
          "a mask as a subscript is not supported");
  Subscript subscript(c);
  if (std::get_if<Ints>(c.source().attributes.find(key)) != nullptr) {
    for (const int64_t index : c.ints_attr(key)) subscript.add_index(c.integer(index));
  } else {
    for (const std::string& name : length_of(c, key) ? items_of(c, key) : Strings{key}) subscript.add(name);
  }
  return subscript.apply(first(c));
}

Outputs slice(Context& c) {
  return tf_op(c, "Slice",
               {first(c), tensor(c, given_name(c, {"1", "begin"}), DType::Int64),
                tensor(c, given_name(c, {"shape", "size"}), DType::Int64)});
}

Value* indices_of(Context& c) { return tensor(c, given_name(c, {"1", "indices"}), DType::Int64); }

Outputs take(Context& c) {
  if (!is_given(c, "axis")) return c.gather(flattened(c, first(c)), indices_of(c));
  return gather_batched(c, first(c), indices_of(c), normalize_axis(c.int_attr("axis"), first(c)->rank()), 0);
}

/// The other axes broadcast.
Outputs take_along_axis(Context& c) {
  Value* x = is_given(c, "axis") ? first(c) : flattened(c, first(c));
  Value* indices = is_given(c, "axis") ? indices_of(c) : flattened(c, indices_of(c));
  const int64_t axis = normalize_axis(c.int_attr("axis", 0), x->rank());
  require(indices->rank() == x->rank(), "its indices have rank {}, and its input {}", indices->rank(), x->rank());
  return gather_broadcasting(c, x, indices, axis);
}

Outputs gather(Context& c) {
  c.ignore("validate_indices");  // TensorFlow ignores it too.
  const int64_t batch_axes = c.int_attr("batch_dims", 0);
  return tf_op(c, "GatherV2", {first(c), indices_of(c), c.integer(c.int_attr("axis", batch_axes))},
               {{"batch_dims", batch_axes}});
}

template <OpName op>
Outputs scatter(Context& c) {
  Value* x = first(c);
  return tf_op(c, op.view(), {x, indices_of(c), tensor(c, "updates", x->dtype())},
               {{"bad_indices_policy", c.text_attr("bad_indices_policy", "")}});
}

Outputs one_hot(Context& c) {
  require(!c.flag("sparse"), "sparse results are not supported");
  Strings levels;
  for (const char* name : {"on_value", "off_value"}) {
    if (is_given(c, name)) levels.emplace_back(name);
  }
  const DType dtype =
      dtype_option(c, "dtype").value_or(levels.empty() ? DType::Float32 : promoted(c, levels)[0]->dtype());
  const auto level = [&](const char* name, double usual) {
    return is_given(c, name) ? tensor(c, name, dtype) : c.scalar(dtype, usual);
  };
  Value* depth = tensor(c, given_name(c, {"num_classes", "depth"}), DType::Int64);
  Value* mask = one_hot_mask(c, c.cast(first(c), DType::Int64), depth, c.int_attr("axis", -1));
  return levels.empty() ? c.cast(mask, dtype) : select(c, mask, level("on_value", 1), level("off_value", 0));
}

}  // namespace

Family indexing_operators() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ops.GetItem", get_item},
      {"ops.OneHot", one_hot},
      {"ops.Slice", slice},
      {"ops.Take", take},
      {"ops.TakeAlongAxis", take_along_axis},
      {"tf.gather", gather},
      {"tf.getitem", get_item},
      {"tf.one_hot", one_hot},
      {"tf.slice", slice},
      {"tf.tensor_scatter_nd_add", scatter<"TensorScatterAdd">},
      {"tf.tensor_scatter_nd_max", scatter<"TensorScatterMax">},
      {"tf.tensor_scatter_nd_min", scatter<"TensorScatterMin">},
      {"tf.tensor_scatter_nd_sub", scatter<"TensorScatterSub">},
      {"tf.tensor_scatter_nd_update", scatter<"TensorScatterUpdate">},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
