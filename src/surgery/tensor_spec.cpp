// The command line's syntax for shapes and tensors.
#include <algorithm>

#include "support/error.hpp"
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

}  // namespace netgraft
