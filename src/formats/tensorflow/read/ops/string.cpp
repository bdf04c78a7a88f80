// Strings. ONNX can join, split and match them, but can't reach their single characters.
#include <algorithm>
#include <array>
#include <cctype>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/rows.hpp"

namespace netgraft::tensorflow {
namespace {

Value* text(Builder& b, std::string content) { return b.constant(Tensor::of_strings({}, {std::move(content)})); }

std::string text_input(const Context& c, size_t index, std::string_view what) {
  const Tensor content = c.constant_input(index, what);
  require(content.dtype() == DType::String && content.count() == 1, "its {} should be one string", what);
  return content.strings()[0];
}

Value* joined_strings(Builder& b, Value* left, const std::string& separator, Value* right) {
  if (!separator.empty()) left = b.op("StringConcat", {left, text(b, separator)});
  return b.op("StringConcat", {left, right});
}

/// Appends an empty string along the last axis.
Value* with_spare(Builder& b, Value* x) {
  Value* shape = b.concat({b.sizes_of(x, axis_range(0, x->rank() - 1)), b.ints({1})}, 0);
  return b.concat({x, b.fill(shape, text(b, ""))}, -1);
}

Value* join_last_axis(Builder& b, Value* x, const std::string& separator) {
  const int64_t axis = x->rank() - 1;
  Value* count = size_of(b, x, axis);
  const auto unfinished = [&](Builder& inner, const Values& state) { return inner.op("Less", {state[0], count}); };
  const auto append = [&](Builder& inner, const Values& state) {
    return Values{inner.add(state[0], inner.integer(1)),
                  joined_strings(inner, state[1], separator, inner.gather(x, state[0], axis))};
  };
  return while_loop(b, {b.integer(1), b.gather(with_spare(b, x), b.integer(0), axis)}, unfinished, append)[1];
}

Outputs join(Context& c) {
  const std::string separator = c.text_attr("separator", "");
  Value* result = c.input(0);
  for (size_t i = 1; i < c.inputs().size(); ++i) result = joined_strings(c, result, separator, c.input(i));
  return result;
}

/// The axis that is named first varies fastest.
Outputs join_along_axes(Context& c) {
  Ints axes = normalize_axes(c.ints_input(1, "axes"), c.input(0)->rank());
  std::ranges::reverse(axes);
  Value* x = with_axes_last(c, c.input(0), axes);
  x = join_last_axis(c, merge_axes(c, x, x->rank() - std::ssize(axes), x->rank()), c.text_attr("separator", ""));
  return c.flag("keep_dims") ? c.unsqueeze(x, axes) : x;
}

template <OpName action>
Outputs change_case(Context& c) {
  require(c.text_attr("encoding", "").empty(), "ONNX lacks Unicode's rules for changing case; only ASCII is supported");
  Value* x = c.input(0);
  // The operator takes a vector that isn't empty. The C locale leaves all but ASCII alone.
  Value* changed = c.op(
      "StringNormalizer", {with_spare(c, flattened(c, x))},
      {{"case_change_action", std::string(action.view())}, {"is_case_sensitive", 1}, {"locale", std::string("C")}});
  return reshape_to(c, c.slice(changed, 0, 0, -1), c.shape_of(x));
}

/// Pieces of a vector of strings in order, each with the place of the string that it is from.
struct Tokens {
  Value* texts;
  Value* rows;
};

Tokens whole_strings(Builder& b, Value* x) { return {x, positions(b, size_of(b, x, 0))}; }

Tokens without_empty(Builder& b, const Tokens& tokens) {
  Value* kept = places_where(b, b.op("Not", {b.op("Equal", {tokens.texts, text(b, "")})}));
  return {b.gather(tokens.texts, kept), b.gather(tokens.rows, kept)};
}

/// Keeps empty pieces, also the one of an empty string, on which runtimes differ.
Tokens split_at(Builder& b, const Tokens& tokens, const std::string& delimiter, int64_t most_splits = -1) {
  Attributes attributes{{"delimiter", delimiter}};
  if (most_splits > 0) attributes.set({"maxsplit", most_splits});
  const Values found = b.op_n("StringSplit", {tokens.texts}, 2, attributes);
  Value* table = with_spare(b, found[0]);
  Value* counts = b.unsqueeze(b.op("Max", {found[1], b.integer(1)}), {1});
  Value* places = b.op("NonZero", {b.op("Less", {positions(b, size_of(b, table, 1)), counts})});
  return {b.op("GatherND", {table, b.transpose(places, {1, 0})}),
          b.gather(tokens.rows, b.gather(places, b.integer(0)))};
}

bool is_ascii(std::string_view content) {
  return std::ranges::all_of(content, [](unsigned char byte) { return byte < 0x80; });
}

Tokens split_at_any(Builder& b, Tokens tokens, std::string_view characters) {
  for (const char character : characters) tokens = split_at(b, tokens, std::string(1, character));
  return tokens;
}

Outputs as_sparse(Context& c, const Tokens& tokens) {
  const Placement placement = place_in_rows(c, tokens.rows, size_of(c, c.input(0), 0));
  return {placement.coordinates, tokens.texts, placement.shape};
}

/// The first version splits at each character of its delimiter.
Outputs split_by_characters(Context& c) {
  const std::string characters = text_input(c, 1, "delimiter");
  require(!characters.empty() && is_ascii(characters), "ONNX can't split a string between the bytes of its characters");
  const Tokens tokens = split_at_any(c, without_empty(c, whole_strings(c, flattened(c, c.input(0)))), characters);
  return as_sparse(c, c.flag("skip_empty", true) ? without_empty(c, tokens) : tokens);
}

/// The second is like Python's split().
Outputs split_by_separator(Context& c) {
  const std::string separator = text_input(c, 1, "separator");
  const int64_t most_splits = c.int_attr("maxsplit", -1);
  const Tokens strings = whole_strings(c, flattened(c, c.input(0)));
  if (most_splits == 0) return as_sparse(c, strings);
  if (!separator.empty()) return as_sparse(c, split_at(c, strings, separator, most_splits));
  // Without a delimiter, ONNX Runtime takes only the space for white space.
  require(most_splits < 0, "maxsplit is supported only with a separator");
  return as_sparse(c, without_empty(c, split_at_any(c, strings, " \t\n\v\f\r")));
}

/// The characters that a pattern spells, if it has none of the `special` ones except after a backslash.
std::optional<std::string> spelled(std::string_view pattern, std::string_view special, bool has_ranges) {
  std::string characters;
  bool is_in_range = false;
  bool may_start_range = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (has_ranges && pattern[i] == '-' && may_start_range && i + 1 < pattern.size()) {
      is_in_range = true;
      may_start_range = false;
      continue;
    }
    if (pattern[i] == '\\') {
      ++i;
      if (i == pattern.size() || std::ispunct(static_cast<unsigned char>(pattern[i])) == 0) return std::nullopt;
    } else if (special.contains(pattern[i])) {
      return std::nullopt;
    }
    while (is_in_range && characters.back() + 1 < pattern[i]) characters += static_cast<char>(characters.back() + 1);
    characters += pattern[i];
    may_start_range = !std::exchange(is_in_range, false);
  }
  return characters.empty() ? std::nullopt : std::optional(characters);
}

/// ONNX can't replace, so this splits at the matches and joins the pieces.
Outputs replace_matches(Context& c) {
  const std::string pattern = c.text_attr("pattern");
  const std::string rewrite = c.text_attr("rewrite");
  const bool is_global = c.flag("replace_global", true);
  const bool is_set = pattern.starts_with('[') && pattern.ends_with(']') && is_ascii(pattern) && is_global;
  const auto characters = is_set ? spelled(std::string_view(pattern).substr(1, pattern.size() - 2), "[]", true)
                                 : spelled(pattern, "[](){}.*+?^$|", false);
  require(characters && !pattern.starts_with("[^") && !rewrite.contains('\\'),
          "ONNX can replace only plain text, or every one of a set of ASCII characters, and only by plain text");
  Value* strings = flattened(c, c.input(0));
  Tokens tokens = whole_strings(c, strings);
  tokens = is_set ? split_at_any(c, tokens, *characters) : split_at(c, tokens, *characters, is_global ? -1 : 1);
  const Placement placement = place_in_rows(c, tokens.rows, size_of(c, strings, 0));
  Value* pieces = tokens.texts;
  if (!rewrite.empty()) {
    Value* is_first = compare(c, "Equal", c.gather(placement.coordinates, c.integer(1), 1), 0);
    pieces = c.where(is_first, pieces, joined_strings(c, text(c, rewrite), "", pieces));
  }
  Value* table = scatter_nd(c, c.fill(placement.shape, text(c, "")), placement.coordinates, pieces, "none");
  return reshape_to(c, join_last_axis(c, table, ""), c.shape_of(c.input(0)));
}

/// Both use the syntax of RE2.
Outputs full_match(Context& c) {
  const std::string pattern = c.optional_input(1) != nullptr ? text_input(c, 1, "pattern") : c.text_attr("pattern");
  return c.op("RegexFullMatch", {c.input(0)}, {{"pattern", pattern}});
}

Outputs as_string(Context& c) {
  Value* x = c.input(0);
  const bool is_plain = c.int_attr("width", -1) < 0 && c.int_attr("precision", -1) < 0 && !c.flag("scientific") &&
                        !c.flag("shortest") && c.text_attr("fill", "").empty();
  require(is_plain && (is_integer(x->dtype()) || x->dtype() == DType::Bool || x->dtype() == DType::String),
          "ONNX has no number formats; only integers and bools without a width are supported");
  if (x->dtype() == DType::Bool) return c.op("Where", {x, text(c, "true"), text(c, "false")});
  return c.cast(widened(c, x), DType::String);
}

Outputs to_number(Context& c) { return c.cast(c.input(0), c.dtype_attr("out_type", DType::Float32)); }

}  // namespace

Family string_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AsString", as_string},
      {"ReduceJoin", join_along_axes},
      {"RegexFullMatch", full_match},
      {"StaticRegexFullMatch", full_match},
      {"StaticRegexReplace", replace_matches},
      {"StringJoin", join},
      {"StringLower", change_case<"LOWER">},
      {"StringSplit", split_by_characters},
      {"StringSplitV2", split_by_separator},
      {"StringToNumber", to_number},
      {"StringUpper", change_case<"UPPER">},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
