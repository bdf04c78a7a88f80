#include "formats/caffe/read/prototxt.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <climits>
#include <limits>

#include "platform/error.hpp"
#include "support/encoding.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

using google::protobuf::io::Tokenizer;
using Kind = TextField::Kind;

constexpr int kDeepestNesting = 100;

/// Protobuf's tokenizer, set up as its text parser does. It keeps the first error and carries on.
class Tokens : google::protobuf::io::ErrorCollector {
 public:
  explicit Tokens(std::string_view text)
      : stream_(text.data(), static_cast<int>(text.size())), tokenizer_(&stream_, this) {
    tokenizer_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokenizer_.set_allow_f_after_float(true);
    tokenizer_.set_require_space_after_number(false);
    advance();
  }

  const Tokenizer::Token& current() const { return tokenizer_.current(); }
  bool at_end() const { return current().type == Tokenizer::TYPE_END; }
  void advance() { tokenizer_.Next(); }
  bool take(std::string_view symbol) {
    if (current().text != symbol) return false;
    advance();
    return true;
  }

  void throw_if_damaged() const { require(error_.empty(), "{}", error_); }
  [[noreturn]] void expected(std::string_view what) const {
    throw_if_damaged();
    fail("line {}, column {}: expected {}, but found {}", current().line + 1, current().column + 1, what,
         at_end() ? "the end of the file" : fmt::format("'{}'", current().text));
  }

 private:
  void RecordError(int line, int column, absl::string_view message) override {
    if (error_.empty()) error_ = fmt::format("line {}, column {}: {}", line + 1, column + 1, std::string(message));
  }

  std::string error_;
  google::protobuf::io::ArrayInputStream stream_;
  Tokenizer tokenizer_;
};

void read_number(Tokens& tokens, TextField& field) {
  const int sign = tokens.take("-") ? -1 : 1;
  const Tokenizer::Token& token = tokens.current();
  const std::string word = lowercase(token.text);
  uint64_t magnitude = 0;
  tokens.throw_if_damaged();
  field.kind = Kind::Real;
  if (token.type == Tokenizer::TYPE_INTEGER && Tokenizer::ParseInteger(token.text, INT64_MAX, &magnitude)) {
    field.kind = Kind::Integer;
    field.integer = sign * static_cast<int64_t>(magnitude);
    field.real = static_cast<double>(field.integer);
  } else if (token.type == Tokenizer::TYPE_FLOAT) {
    field.real = sign * Tokenizer::ParseFloat(token.text);
  } else if (word == "inf" || word == "infinity" || word == "nan") {
    field.real = sign * (word == "nan" ? std::numeric_limits<double>::quiet_NaN() : HUGE_VAL);
  } else if (token.type == Tokenizer::TYPE_IDENTIFIER && sign == 1) {
    field.kind = Kind::Word;
    field.text = token.text;
  } else {
    tokens.expected(fmt::format("a value for '{}'", field.name));
  }
  tokens.advance();
}

void read_fields(Tokens& tokens, TextField& message, std::string_view closer, int depth);

TextField read_value(Tokens& tokens, const std::string& name, bool after_colon, int depth) {
  TextField field{.name = name, .line = tokens.current().line + 1};
  if (tokens.take("{")) {
    read_fields(tokens, field, "}", depth + 1);
  } else if (tokens.take("<")) {
    read_fields(tokens, field, ">", depth + 1);
  } else if (!after_colon) {
    tokens.expected(fmt::format("':' or '{{' after '{}'", name));
  } else if (tokens.current().type == Tokenizer::TYPE_STRING) {
    field.kind = Kind::String;
    for (; tokens.current().type == Tokenizer::TYPE_STRING; tokens.advance()) {
      Tokenizer::ParseStringAppend(tokens.current().text, &field.text);
    }
  } else {
    read_number(tokens, field);
  }
  return field;
}

/// An empty `closer` stands for the end of the file.
void read_fields(Tokens& tokens, TextField& message, std::string_view closer, int depth) {
  require(depth < kDeepestNesting, "line {}: messages nest more than {} deep", message.line, kDeepestNesting);
  while (closer.empty() ? !tokens.at_end() : !tokens.take(closer)) {
    if (tokens.current().type != Tokenizer::TYPE_IDENTIFIER) {
      tokens.expected(closer.empty() ? std::string("the name of a field")
                                     : fmt::format("the name of a field, or the '{}' that ends '{}' of line {}", closer,
                                                   message.name, message.line));
    }
    const std::string name = tokens.current().text;
    tokens.advance();
    const bool colon = tokens.take(":");
    if (!tokens.take("[")) {
      message.fields.push_back(read_value(tokens, name, colon, depth));
    } else {
      for (bool first = true; !tokens.take("]"); first = false) {
        if (!first && !tokens.take(",")) tokens.expected("',' or ']'");
        message.fields.push_back(read_value(tokens, name, colon, depth));
      }
    }
    if (!tokens.take(";")) tokens.take(",");
  }
}

void require_kind(const TextField& field, bool fits, std::string_view wanted) {
  require(fits, "line {}: '{}' should be {}", field.line, field.name, wanted);
}

}  // namespace

std::vector<const TextField*> TextField::all(std::string_view key) const {
  std::vector<const TextField*> found;
  for (const TextField& field : fields) {
    if (field.name == key) found.push_back(&field);
  }
  return found;
}

const TextField* TextField::find(std::string_view key) const {
  const auto found = all(key);
  if (found.size() > 1) fail("line {}: '{}' was already given on line {}", found[1]->line, key, found[0]->line);
  return found.empty() ? nullptr : found[0];
}

const TextField& TextField::message(std::string_view key) const {
  static const TextField empty;
  const TextField* found = find(key);
  if (found == nullptr) return empty;
  require_kind(*found, found->kind == Kind::Message, "a message in braces");
  return *found;
}

void TextField::require_only(std::initializer_list<std::string_view> keys) const {
  require_kind(*this, kind == Kind::Message, "a message in braces");
  for (const TextField& field : fields) {
    require(std::ranges::contains(keys, field.name), "line {}: '{}' has no field '{}', only {}", field.line, name,
            field.name, quoted_list(Strings(keys.begin(), keys.end())));
  }
}

std::string TextField::text_of(std::string_view key, std::string_view fallback) const {
  return find(key) != nullptr ? texts_of(key)[0] : std::string(fallback);
}

Strings TextField::texts_of(std::string_view key) const {
  Strings texts;
  for (const TextField* field : all(key)) {
    require_kind(*field, field->kind == Kind::String || field->kind == Kind::Word, "a name");
    texts.push_back(field->text);
  }
  return texts;
}

std::optional<int64_t> TextField::integer_of(std::string_view key) const {
  return find(key) != nullptr ? std::optional(integers_of(key)[0]) : std::nullopt;
}

Ints TextField::integers_of(std::string_view key) const {
  Ints values;
  for (const TextField* field : all(key)) {
    require_kind(*field, field->kind == Kind::Integer, "an integer");
    values.push_back(field->integer);
  }
  return values;
}

Reals TextField::reals_of(std::string_view key) const {
  Reals values;
  for (const TextField* field : all(key)) {
    require_kind(*field, field->is_number(), "a number");
    values.push_back(field->real);
  }
  return values;
}

TextField parse_prototxt(std::string_view text) {
  require(text.size() <= INT_MAX, "it is too large for a prototxt");
  Tokens tokens(without_byte_order_mark(text));
  TextField file;
  read_fields(tokens, file, "", 0);
  tokens.throw_if_damaged();
  return file;
}

bool mentions_layers(std::string_view text) {
  constexpr size_t kMostSearched = 1 << 20;
  text = text.substr(0, kMostSearched);
  if (text.contains('\0') || !text.contains("layer")) return false;
  for (Tokens tokens(without_byte_order_mark(text)); !tokens.at_end();) {
    if (!tokens.take("layer") && !tokens.take("layers")) {
      tokens.advance();
      continue;
    }
    tokens.take(":");
    tokens.take("[");
    if (tokens.take("{") || tokens.take("<")) return true;
  }
  return false;
}

}  // namespace netgraft::caffe
