#include "formats/paddle/read/ops/arguments.hpp"

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/paddle/read/operators.hpp"
#include "formats/paddle/read/program.hpp"

namespace netgraft::paddle {
namespace {

template <typename T>
bool attribute_is(const Context& c, std::string_view name) {
  return std::get_if<T>(c.source().attributes.find(name)) != nullptr;
}

Tensor content_of(const Value* argument, std::string_view name) {
  const auto content = argument->known_content();
  require(content.has_value(),
          "its {} must be known when converting; if that depends on an input, fix it with --input-shapes or --set",
          name);
  return *content;
}

}  // namespace

bool is_pir(const Context& c) { return c.source_op().starts_with(kPirPrefix); }

std::string_view either_name(const Context& c, std::string_view name, std::string_view old_name) {
  return c.has_attr(name) ? name : old_name;
}

Values list_input(const Context& c, size_t index) {
  if (c.optional_input(index) == nullptr) return {};
  const Node* list = c.source().input(index)->producer();
  if (list == nullptr || list->op != "builtin.combine") return {c.input(index)};
  Values items;
  for (const Value* item : list->inputs()) items.push_back(c.lowered(item));
  return items;
}

Values required_list(const Context& c, size_t index) {
  Values items = list_input(c, index);
  require(!items.empty(), "input {} is missing", index);
  return items;
}

double number_attr(Context& c, std::string_view name, std::optional<double> fallback) {
  if (attribute_is<int64_t>(c, name)) return static_cast<double>(c.int_attr(name));
  return fallback ? c.real_attr(name, *fallback) : c.real_attr(name);
}

Reals numbers_attr(Context& c, std::string_view name) {
  if (!c.has_attr(name)) return {};
  if (attribute_is<Reals>(c, name)) return c.reals_attr(name);
  if (!attribute_is<Ints>(c, name)) return {number_attr(c, name)};
  const Ints integers = c.ints_attr(name);
  return {integers.begin(), integers.end()};
}

Ints axes_attr(Context& c, std::string_view name, Ints fallback) {
  return attribute_is<int64_t>(c, name) ? Ints{c.int_attr(name)} : c.ints_attr(name, std::move(fallback));
}

DType type_attr(Context& c, std::string_view name, DType fallback) {
  if (attribute_is<std::string>(c, name)) {
    const std::string text = c.text_attr(name);
    if (text.starts_with("Undefined")) return fallback;
    const auto dtype = dtype_named(text);
    require(dtype.has_value(), "element type '{}' is not supported", text);
    return *dtype;
  }
  const int64_t code = c.int_attr(name, -1);
  require(code == -1 || dtype_from_code(code) != DType::Undefined, "element type {} is not supported", code);
  return code == -1 ? fallback : dtype_from_code(code);
}

bool is_channels_last(Context& c) {
  return c
      .choice_attr(either_name(c, "data_layout", "data_format"),
                   {"NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NCW", "NWC", "AnyLayout", "ANYLAYOUT"})
      .ends_with('C');
}

Value* ints_argument(Context& c, size_t index, std::string_view name) {
  if (c.optional_input(index) == nullptr) return c.has_attr(name) ? c.ints(axes_attr(c, name)) : nullptr;
  c.ignore(name);  // The tensor overrides it.
  Values parts = list_input(c, index);
  for (Value*& part : parts) part = as_index_list(c, part);
  return parts.empty() ? c.ints({}) : c.concat(parts, 0);
}

Value* required_ints(Context& c, size_t index, std::string_view name) {
  Value* argument = ints_argument(c, index, name);
  require(argument != nullptr, "its {} is missing", name);
  return argument;
}

Value* scalar_argument(Context& c, size_t index, std::string_view name, DType dtype, double fallback) {
  if (c.optional_input(index) == nullptr) {
    if (attribute_is<int64_t>(c, name)) return c.cast(c.integer(c.int_attr(name)), dtype);
    return c.scalar(dtype, c.real_attr(name, fallback));
  }
  c.ignore(name);  // The tensor overrides it.
  return c.cast(as_scalar(c, c.input(index)), dtype);
}

Ints known_ints(Context& c, size_t index, std::string_view name, Ints fallback) {
  const Value* argument = ints_argument(c, index, name);
  if (argument == nullptr) return fallback;
  return content_of(argument, name).ints();
}

int64_t known_int(Context& c, size_t index, std::string_view name, int64_t fallback) {
  const Ints values = known_ints(c, index, name, {fallback});
  require(values.size() == 1, "its {} should be one number, not {}", name, values.size());
  return values[0];
}

double known_number(Context& c, size_t index, std::string_view name, double fallback) {
  return content_of(scalar_argument(c, index, name, DType::Float64, fallback), name).reals().at(0);
}

Value* listed_values(Context& c, DType dtype) {
  std::optional<Tensor> found;
  for (const std::string_view name : kValueLists) {
    if (attribute_is<Reals>(c, name)) {
      const Reals values = c.reals_attr(name);
      if (!values.empty()) found = Tensor::of_reals(dtype, {std::ssize(values)}, values);
    } else if (const Ints values = c.ints_attr(name, {}); !values.empty()) {
      found = Tensor::of_ints(dtype, {std::ssize(values)}, values);
    }
  }
  const Tensor flat = found ? *found : Tensor::of_ints(dtype, {0}, {});
  const Ints shape = c.ints_attr("shape", {});
  require(flat.count() == element_count(shape), "it lists {} values for shape {}", flat.count(),
          to_string(to_shape(shape)));
  return c.constant(flat.reshaped(shape));
}

}  // namespace netgraft::paddle
