#include "support/model_json.hpp"

#include <optional>

#include "support/text.hpp"

namespace netgraft {

namespace {

constexpr const char* kWordKey = "\x7fnumber";

/// Makes objects of Python's words for the numbers that JSON lacks. Returns nothing if there are none.
std::optional<std::string> with_words_wrapped(std::string_view text, int deepest) {
  std::string wrapped;
  size_t copied = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += static_cast<size_t>(text[i] == '\\');
    } else if (letter == '[' || letter == '{') {
      require(++depth <= deepest, "its JSON is nested too deeply: the limit is {}", deepest);
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == 'N' || letter == 'I' || letter == '-') {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(i).starts_with(word)) continue;
        wrapped += fmt::format(R"({}{{"{}":"{}"}})", text.substr(copied, i - copied), kWordKey, word);
        copied = i + word.size();
        i = copied - 1;
        break;
      }
    }
  }
  return copied > 0 ? std::optional(wrapped.append(text.substr(copied))) : std::nullopt;
}

void unwrap_words(ModelJson& value) {
  if (value.contains(kWordKey)) value = parse_real(value[kWordKey].get<std::string>()).value_or(0);
  if (!value.is_structured()) return;
  for (ModelJson& item : value) unwrap_words(item);
}

}  // namespace

ModelJson parse_model_json(std::string_view text, int deepest) {
  const auto wrapped = with_words_wrapped(text, deepest);
  return reading_json("its JSON is damaged or cut short", [&] {
    ModelJson json = ModelJson::parse(wrapped ? *wrapped : text);
    if (wrapped) unwrap_words(json);
    return json;
  });
}

}  // namespace netgraft
