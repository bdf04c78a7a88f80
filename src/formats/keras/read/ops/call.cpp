#include "formats/keras/read/ops/call.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "formats/keras/read/ops/quantizers.hpp"

namespace netgraft::keras {
namespace {

const Strings& operand_names(const Context& c) { return std::get<Strings>(*c.source().attributes.find(kOperandNames)); }

}  // namespace

Value* operand(Context& c, std::string_view name) {
  c.ignore(std::string(name) + kTensorSuffix);
  const Strings& names = operand_names(c);
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? nullptr : c.input(found - names.begin());
}

Values operands(Context& c, std::string_view name) {
  if (Value* alone = operand(c, name)) return {alone};
  Values items;
  while (Value* item = operand(c, item_name(name, items.size()))) items.push_back(item);
  return items;
}

bool is_given(const Context& c, const std::string& name) {
  return std::ranges::contains(operand_names(c), name) || c.has_attr(name) || c.has_attr(name + kLengthSuffix);
}

std::string given_name(const Context& c, std::initializer_list<const char*> names) {
  const auto* found = std::ranges::find_if(names, [&](const char* name) { return is_given(c, name); });
  return found != names.end() ? *found : *names.begin();
}

std::optional<size_t> length_of(Context& c, const std::string& name) {
  if (!c.has_attr(name + kLengthSuffix)) return std::nullopt;
  const int64_t length = c.int_attr(name + kLengthSuffix);
  require(length >= 0 && length <= 1 << 20, "its {} has {} items", name, length);
  return length;
}

std::optional<Tensor> literal(Context& c, const std::string& name) {
  const AttributeValue* value = c.source().attributes.find(name);
  if (value == nullptr) return std::nullopt;
  if (std::holds_alternative<int64_t>(*value)) return Tensor::list({c.int_attr(name)}).reshaped({});
  if (std::holds_alternative<double>(*value)) return Tensor::scalar(DType::Float64, c.real_attr(name));
  if (std::holds_alternative<Ints>(*value)) return Tensor::list(c.ints_attr(name));
  if (!std::holds_alternative<Reals>(*value)) return c.tensor_attr(name);
  const Reals reals = c.reals_attr(name);
  return Tensor::of_reals(DType::Float64, {std::ssize(reals)}, reals);
}

double number(Context& c, const std::string& name, std::optional<double> fallback) {
  if (!is_given(c, name) && fallback) return *fallback;
  const auto value = literal(c, name);
  require(value && value->count() == 1, "its {} should be one number", name);
  return value->reals()[0];
}

Ints integers(Context& c, const std::string& name) {
  const auto content = tensor(c, name, DType::Int64)->known_content();
  require(content.has_value(), "its {} must be known when converting", name);
  return content->ints();
}

Ints integers(Context& c, const std::string& name, size_t count, std::optional<int64_t> fallback) {
  Ints values = !is_given(c, name) && fallback ? Ints{*fallback} : integers(c, name);
  if (values.size() == 1) values.resize(count, values[0]);
  require(values.size() == count, "its {} {} should have {} entries", name, values, count);
  return values;
}

Value* tensor(Context& c, const std::string& name, DType dtype) {
  if (Value* given = operand(c, name)) return c.cast(given, dtype);
  if (const auto numbers = literal(c, name)) return c.cast(c.constant(*numbers), dtype);
  const auto length = length_of(c, name);
  require(length.has_value(), "its argument '{}' is missing", name);
  Values items;
  for (size_t i = 0; i < *length; ++i) items.push_back(c.unsqueeze(tensor(c, item_name(name, i), dtype), {0}));
  return c.concat(items, 0);
}

std::optional<DType> dtype_option(Context& c, const std::string& name) {
  if (!c.has_attr(name)) return std::nullopt;
  const auto dtype = dtype_named(c.text_attr(name));
  require(dtype && is_arithmetic(*dtype), "the type '{}' is not supported", c.text_attr(name));
  return dtype;
}

DType compute_dtype(Context& c, const std::string& prefix) {
  std::string policy = c.text_attr(prefix + kPolicy, "");
  if (policy.starts_with("mixed_")) policy.erase(0, policy.find('_') + 1);
  const auto dtype = policy.empty() ? DType::Float32 : dtype_named(policy);
  require(dtype.has_value(),
          "the dtype policy '{}' is not supported; build the model with float32 and load its weights into that",
          c.text_attr(prefix + kPolicy, ""));
  // Early releases state the type of the input.
  return is_float(*dtype) ? *dtype : DType::Float32;
}

void require_float_policy(Context& c) {
  const auto dtype = dtype_named(c.text_attr(kPolicy, ""));
  require(!dtype || is_float(*dtype),
          "it has the dtype '{}', so it would compute in integers; build it with float32, and cast with keras.ops.cast",
          c.text_attr(kPolicy, ""));
}

Value* autocast(Context& c, Value* x) {
  if (is_float(x->dtype()) && is_keras_3(c)) require_float_policy(c);
  return is_float(x->dtype()) && !c.text_attr(kPolicy, "").empty() ? c.cast(x, compute_dtype(c)) : x;
}

Value* raw_input(Context& c) {
  const Values inputs = operands(c, "0");
  require(inputs.size() == 1, "it takes one input, but gets {}", inputs.size());
  return inputs[0];
}

Value* mask_operand(Context& c, std::string_view name) {
  return is_given(c, std::string(name)) ? tensor(c, std::string(name), DType::Bool) : nullptr;
}

Value* Weights::next(DType dtype) {
  require(taken_ < all_.size(), "the file has {} weights for it, and it needs more", all_.size());
  Value* weight = all_[taken_++];
  require(is_float(weight->dtype()) || !is_float(dtype), "its weight '{}' is {}; quantised weights are not supported",
          weight->name, weight->dtype());
  return with_its_quantizer(c_, c_.cast(weight, dtype), taken_ - 1);
}

Value* Weights::next(const Shape& shape, DType dtype) {
  Value* weight = next(dtype);
  const auto fits = [](Dim wanted, Dim stored) { return !wanted.is_constant() || wanted == stored; };
  require(std::ranges::equal(shape, weight->shape(), fits),
          "its weight '{}' has the shape {}, but its options and its input call for {}", all_[taken_ - 1]->name,
          to_string(weight->shape()), to_string(shape));
  return weight;
}

void Weights::finish() const {
  require(taken_ == all_.size(), "the file has {} weights for it, but it takes {}", all_.size(), taken_);
}

Format::Format(Context& c, int64_t spatial_rank, const std::string& prefix)
    : rank(spatial_rank),
      channels_first(c.choice_attr(prefix + "data_format", {"channels_last", "channels_first"}) == "channels_first") {}

Value* Format::checked(Value* x) const {
  require(x->rank() == rank + 2, "it needs rank {}, but gets shape {}", rank + 2, to_string(x->shape()));
  return x;
}

int64_t spatial_rank(const Context& c) { return c.source_op().at(c.source_op().find_first_of("123")) - '0'; }

}  // namespace netgraft::keras
