#include "formats/torch/read/tokens.hpp"

#include <cctype>
#include <utility>

#include "platform/error.hpp"

namespace netgraft::torch::syntax {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool continues_word(char letter, char) {
  const auto code = static_cast<unsigned char>(letter);
  return std::isalnum(code) != 0 || letter == '_' || code >= 0x80;
}

bool continues_number(char letter, char previous) {
  return continues_word(letter, previous) || letter == '.' || (previous == 'e' && (letter == '-' || letter == '+'));
}

}  // namespace

Tokens::Tokens(std::string_view source) : rest_(source) { next_ = scan(); }

Token Tokens::take() {
  require(next_.form != Token::Form::End, "the code ends too early");
  return std::exchange(next_, scan());
}

bool Tokens::accept(std::string_view text) {
  if (!is_at(text)) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) fail("{:?} is expected where there is {:?}", text, next_.text);
}

void Tokens::skip_space() {
  for (int column = 0; !rest_.empty(); rest_.remove_prefix(1)) {
    if (rest_[0] == '#') rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size() - 1));
    if (rest_[0] == '\n' && (is_line_start_ || open_brackets_ > 0)) {
      ++line_;
      column = 0;
    } else if (rest_[0] == ' ' || rest_[0] == '\t' || rest_[0] == '\r') {
      ++column;
    } else {
      if (is_line_start_) indent_ = column;
      return;
    }
  }
}

std::string Tokens::take_while(bool (*belongs)(char, char)) {
  size_t size = 1;
  while (size < rest_.size() && belongs(rest_[size], rest_[size - 1])) ++size;
  return std::string(std::exchange(rest_, rest_.substr(size)).substr(0, size));
}

std::string Tokens::scan_text() {
  const auto next = [&] {
    require(!rest_.empty(), "a text doesn't end");
    return std::exchange(rest_, rest_.substr(1))[0];
  };
  constexpr std::string_view kEscapes = "abfnrtv";
  constexpr std::string_view kEscaped = "\a\b\f\n\r\t\v";
  const char quote = next();
  std::string text;
  for (char letter = next(); letter != quote; letter = next()) {
    if (letter == '\\') {
      letter = next();
      if (kEscapes.contains(letter)) {
        letter = kEscaped[kEscapes.find(letter)];
      } else if (is_digit(letter)) {
        int code = letter - '0';
        for (int digit = 1; digit < 3; ++digit) code = (code * 8) + (next() - '0');
        letter = static_cast<char>(code);
      }
    }
    text += letter;
  }
  return text;
}

Token Tokens::scan() {
  skip_space();
  if (rest_.empty() || rest_[0] == '\n') {
    if (is_line_start_) return {};
    is_line_start_ = true;
    return {Token::Form::LineEnd, "\n"};
  }
  is_line_start_ = false;
  const char first = rest_[0];
  if (is_digit(first)) return {Token::Form::Number, take_while(continues_number)};
  if (continues_word(first, first)) return {Token::Form::Word, take_while(continues_word)};
  if (first == '"' || first == '\'') return {Token::Form::Text, scan_text()};
  if (std::string_view("([{").contains(first)) ++open_brackets_;
  if (std::string_view(")]}").contains(first)) --open_brackets_;
  return {Token::Form::Sign, take_while([](char letter, char previous) { return previous == '-' && letter == '>'; })};
}

}  // namespace netgraft::torch::syntax
