#include "cli/compat/python_literal.hpp"

#include <nlohmann/json.hpp>

#include "inspect/json.hpp"
#include "platform/error.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "surgery/interface.hpp"

namespace netgraft::cli {
namespace {

/// Every word and number becomes a string. `None` by itself is an empty dict.
Json parse_literal(std::string_view text, std::string_view example) {
  constexpr std::string_view kMarks = "[]{}(),: \t\n";
  std::string json;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (!kMarks.contains(letter)) {
      const bool is_quoted = letter == '\'' || letter == '"';
      const size_t start = is_quoted ? at + 1 : at;
      const size_t end =
          std::min(is_quoted ? text.find(letter, start) : text.find_first_of(kMarks, start), text.size());
      json += Json(text.substr(start, end - start)).dump(-1, ' ', false, Json::error_handler_t::replace);
      at = is_quoted ? end : end - 1;
    } else if (!trimmed(text.substr(at, 1)).empty()) {
      if (std::string_view("]})").contains(letter) && json.ends_with(',')) json.pop_back();
      json += letter == '(' ? '[' : letter == ')' ? ']' : letter;
    }
  }
  if (json == "\"None\"") return Json::object();
  Json value = Json::parse(json, nullptr, false);
  if (!value.is_structured()) throw UsageError(fmt::format("'{}' is not of the form {}", text, example));
  return value;
}

std::string word_in(const Json& value) {
  if (!value.is_string()) throw UsageError(fmt::format("{} is not a name or a number", value.dump()));
  return value;
}

}  // namespace

bool parse_python_bool(std::string_view text) {
  const std::string word = parse_choice(text, {"true", "false", "1", "0"});
  return word == "true" || word == "1";
}

NamePairs parse_python_names(std::string_view text) {
  const Json names = parse_literal(text, "\"['a','b']\" or \"{'old':'new'}\"");
  NamePairs pairs;
  for (const auto& [key, value] : names.items()) pairs.emplace_back(names.is_array() ? "" : key, word_in(value));
  return pairs;
}

Strings parse_python_shapes(std::string_view text) {
  constexpr std::string_view kExample = "\"{'image':[1,3,224,224]}\"";
  const Json shapes = parse_literal(text, kExample);
  Strings specs;
  for (const auto& [name, sizes] : shapes.items()) {
    if (!shapes.is_object() || !sizes.is_array())
      throw UsageError(fmt::format("'{}' is not of the form {}", text, kExample));
    std::string list;
    for (const Json& size : sizes) list += (list.empty() ? "" : ",") + word_in(size);
    parse_shape_spec(specs.emplace_back(fmt::format("{}:[{}]", name, list)));
  }
  return specs;
}

}  // namespace netgraft::cli
