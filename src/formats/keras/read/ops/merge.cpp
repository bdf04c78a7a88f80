// Layers that merge a list of tensors. The second output is the merged mask.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/einsum.hpp"
#include "builder/statistics.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

Values inputs_of(Context& c) {
  Values inputs = operands(c, "0");
  require(!inputs.empty() && length_of(c, "0").value_or(inputs.size()) == inputs.size(),
          "it takes a list of the model's tensors");
  Weights(c).finish();
  for (Value*& x : inputs) x = autocast(c, x);
  DType dtype = inputs[0]->dtype();
  for (const Value* x : inputs) dtype = common_dtype(dtype, x->dtype());
  for (Value*& x : inputs) x = c.cast(x, dtype);
  return inputs;
}

/// Unlike numpy, Keras adds the missing axes after the batch.
Values aligned_inputs(Context& c) {
  Values inputs = inputs_of(c);
  const int64_t rank = std::ranges::max(inputs, {}, &Value::rank)->rank();
  for (Value*& x : inputs) x = c.unsqueeze(x, axis_range(1, 1 + rank - x->rank()));
  return inputs;
}

Value* mask_of(Context& c, size_t index) { return mask_operand(c, item_name("mask", index)); }

/// Keras 2 keeps a step that all inputs have, and Keras 3 one that any has.
Value* merged_mask(Context& c, size_t count) {
  Value* merged = nullptr;
  for (size_t i = 0; i < count; ++i) {
    Value* mask = mask_of(c, i);
    if (mask != nullptr) merged = merged == nullptr ? mask : c.op(is_keras_3(c) ? "Or" : "And", {merged, mask});
  }
  return merged;
}

Value* folded(Context& c, std::string_view op, const Values& terms) {
  Value* result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) result = widened_op(c, op, {result, terms[i]});
  return result;
}

template <OpName op>
Outputs plain_merge(Context& c) {
  const Values inputs = aligned_inputs(c);
  require(op.view() != "Sub" || inputs.size() == 2, "it takes two inputs, but gets {}", inputs.size());
  return {folded(c, op.view(), inputs), c.is_output_used(1) ? merged_mask(c, inputs.size()) : nullptr};
}

Outputs average(Context& c) {
  Values results = plain_merge<"Add">(c).values;
  Value* total = as_float(c, results[0]);
  results[0] = c.div(total, c.scalar_like(total, static_cast<double>(operands(c, "0").size())));
  return results;
}

/// In Keras 3 a masked step takes no part. The mask that counts here is the one that the tensor carries.
Value* carried_mask(Context& c, size_t index, const Value* x) {
  Value* mask = is_keras_3(c) ? mask_of(c, index) : nullptr;
  require(mask == nullptr || operand(c, item_name("0", index))->rank() == x->rank(),
          "masked inputs of different ranks are not supported");
  return mask != nullptr ? c.unsqueeze(mask, {-1}) : nullptr;
}

Outputs multiply(Context& c) {
  Values inputs = aligned_inputs(c);
  bool are_all_masked = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value* mask = carried_mask(c, i, inputs[i]);
    if (mask != nullptr) inputs[i] = select(c, mask, inputs[i], c.scalar_like(inputs[i], 1));
    are_all_masked = are_all_masked && mask != nullptr;
  }
  Value* product = folded(c, "Mul", inputs);
  Value* mask = merged_mask(c, inputs.size());
  if (are_all_masked) product = select(c, c.unsqueeze(mask, {-1}), product, c.scalar_like(product, 0));
  return {product, mask};
}

template <OpName op>
Outputs merge_by_extreme(Context& c) {
  const Values inputs = aligned_inputs(c);
  Value* best = inputs[0];
  Value* has_best = carried_mask(c, 0, best);
  for (size_t i = 1; i < inputs.size(); ++i) {
    Value* mask = carried_mask(c, i, inputs[i]);
    Value* rival = mask != nullptr ? select(c, mask, inputs[i], best) : inputs[i];
    best = widened_op(c, op.view(), {has_best != nullptr ? select(c, has_best, best, rival) : best, rival});
    has_best = mask != nullptr && has_best != nullptr ? c.op("Or", {has_best, mask}) : nullptr;
  }
  return {best, merged_mask(c, inputs.size())};
}

Outputs concatenate(Context& c) {
  const Values inputs = inputs_of(c);
  const int64_t last = inputs[0]->rank() - 1;
  const int64_t axis = normalize_axis(c.int_attr("axis"), last + 1);
  Value* joined = c.concat(inputs, axis);
  if (!c.is_output_used(1)) return joined;
  const auto reduced = [&](Value* mask) { return (is_keras_3(c) ? any_true : all_true)(c, mask, {last}, false); };
  Values masks;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value* mask = mask_of(c, i);
    if (mask == nullptr) mask = c.fill(c.sizes_of(inputs[i], axis_range(0, last)), c.scalar(DType::Bool, 1));
    masks.push_back(c.unsqueeze(mask->rank() > last ? reduced(mask) : mask, {-1}));
  }
  return {joined, reduced(c.concat(masks, axis))};
}

Outputs dot(Context& c) {
  Values inputs = inputs_of(c);
  require(inputs.size() == 2, "it takes two inputs, but gets {}", inputs.size());
  const Ints axes = integers(c, "axes", 2);
  Strings terms;
  std::string kept = "b";
  char label = 'A';
  for (size_t i = 0; i < 2; ++i) {
    const int64_t axis = normalize_axis(axes[i], inputs[i]->rank());
    require(axis > 0 && inputs[i]->rank() < 13, "it can't sum over axis {} of {}", axis, to_string(inputs[i]->shape()));
    if (c.flag("normalize")) inputs[i] = unit_length(c, inputs[i], {axis}, is_keras_3(c) ? 1e-7 : 1e-6);
    std::string& term = terms.emplace_back("b");
    for (const int64_t other : axis_range(1, inputs[i]->rank())) {
      term += other == axis ? 's' : label++;
      if (other != axis) kept += term.back();
    }
  }
  Value* product = einsum(c, fmt::format("{},{}->{}", terms[0], terms[1], kept), inputs);
  return kept.size() == 1 ? c.unsqueeze(product, {1}) : product;
}

}  // namespace

Family merge_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Add", plain_merge<"Add">},
      {"Average", average},
      {"Concatenate", concatenate},
      {"Dot", dot},
      {"Maximum", merge_by_extreme<"Max">},
      {"Minimum", merge_by_extreme<"Min">},
      {"Multiply", multiply},
      {"Subtract", plain_merge<"Sub">},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
