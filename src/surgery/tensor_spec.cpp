// The command line's syntax for shapes and tensors.
#include <algorithm>

#include "platform/error.hpp"
#include "support/text.hpp"
#include "surgery/interface.hpp"

namespace netgraft {
namespace {

Shape parse_shape(std::string_view text) {
  std::string_view inner = trimmed(text.substr(1, text.size() - 2));
  if (inner.ends_with(',')) inner.remove_suffix(1);
  Shape shape;
  if (inner.empty()) return shape;
  for (const std::string_view entry : split(inner, ',')) shape.push_back(parse_dim(entry));
  return shape;
}

/// Removes the last field, if `take` accepts it.
bool take_field(std::string_view& text, const auto& take) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || !take(trimmed(text.substr(colon + 1)))) return false;
  text = text.substr(0, colon);
  return true;
}

bool is_auto(std::string_view field) { return lowercase(field) == "auto"; }

/// Reads "[[1,2],[3,4]]" into its shape and its entries.
void parse_nested(std::string_view text, size_t depth, Ints& shape, Strings& entries) {
  text = trimmed(text);
  if (!text.starts_with('[') || !text.ends_with(']')) {
    require(depth == shape.size(), "its rows differ in depth");
    entries.emplace_back(text);
    return;
  }
  require(depth < 32 && (depth < shape.size() || entries.empty()), "its rows differ in depth");
  if (depth == shape.size()) shape.push_back(-1);
  text = trimmed(text.substr(1, text.size() - 2));
  int64_t count = 0;
  for (size_t start = 0, i = 0, open = 0; !text.empty() && i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && open == 0)) {
      parse_nested(text.substr(start, i - start), depth + 1, shape, entries);
      start = i + 1;
      ++count;
    } else if (text[i] == '[' || text[i] == ']') {
      open = text[i] == '[' ? open + 1 : open - 1;
    }
  }
  require(shape[depth] < 0 || shape[depth] == count, "its rows differ in length");
  shape[depth] = count;
}

}  // namespace

Dim parse_dim(std::string_view text) {
  text = trimmed(text);
  const bool quoted = text.size() > 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  if (quoted) return Dim::named(text.substr(1, text.size() - 2));
  if (text == "-1" || text == "?" || text == "None") return Dim::unknown();
  if (const auto size = parse_integer(text); size && *size >= 0 && *size <= INT32_MAX) return *size;
  if (text.empty() || std::string_view("0123456789+-.").contains(text[0]) ||
      text.find_first_of("[] ") != std::string_view::npos) {
    throw UsageError(fmt::format("'{}' is not a size: write a number, a name, or -1", text));
  }
  return Dim::named(text);
}

TensorSpec parse_tensor_spec(std::string_view text) {
  const std::string_view whole = text;
  TensorSpec spec;
  take_field(text,
             [&](std::string_view field) { return is_auto(field) || (spec.dtype = dtype_named(field)).has_value(); });
  const size_t open = text.rfind('[');
  if (text.ends_with(']') && open != std::string_view::npos && (open == 0 || text[open - 1] == ':')) {
    spec.shape = parse_shape(text.substr(open));
    text = text.substr(0, open == 0 ? 0 : open - 1);
  } else if (!take_field(text, is_auto) && (text.contains(":[") || text.starts_with('['))) {
    throw UsageError(fmt::format("'{}' is not of the form NAME:[1,3,224,224] or NAME:[1,3,224,224]:float32", whole));
  }
  spec.name = text;
  return spec;
}

TensorSpec parse_shape_spec(std::string_view text) {
  TensorSpec spec = parse_tensor_spec(text);
  if (spec.name == text) throw UsageError(fmt::format("'{}' is not of the form NAME:[1,3,224,224]", text));
  return spec;
}

Tensor parse_literal(std::string_view text, const Type& type) {
  Ints shape;
  Strings entries;
  parse_nested(text, 0, shape, entries);
  if (const auto stated = type.fixed_shape(); stated && shape.empty()) {
    shape = *stated;
    entries.resize(element_count(shape), std::string(entries[0]));
  }
  const auto fits = [](Dim wanted, int64_t size) { return !wanted.is_constant() || wanted == size; };
  require(!type.shape || std::ranges::equal(*type.shape, shape, fits), "it doesn't fit the type {}", type.to_string());
  if (type.dtype == DType::String) return Tensor::of_strings(shape, entries);
  require(is_arithmetic(type.dtype), "a tensor of type {} can't be set", type.dtype);
  Reals reals;
  Ints integers;
  for (const std::string& entry : entries) {
    const std::string word = lowercase(entry);
    const std::string_view digits = word == "true" ? "1" : word == "false" ? "0" : std::string_view(entry);
    require(is_float(type.dtype) ? parse_real(digits).has_value() : parse_integer(digits).has_value(),
            "'{}' is not of type {}", entry, type.dtype);
    reals.push_back(parse_real(digits).value_or(0));
    integers.push_back(parse_integer(digits).value_or(0));
  }
  if (is_float(type.dtype)) return Tensor::of_reals(type.dtype, shape, reals);
  Tensor tensor = Tensor::of_ints(type.dtype, shape, integers);
  require(tensor.ints() == integers, "it is out of range for type {}", type.dtype);
  return tensor;
}

}  // namespace netgraft
