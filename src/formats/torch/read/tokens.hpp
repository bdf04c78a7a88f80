#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace netgraft::torch::syntax {

struct Token {
  enum class Form : uint8_t { Word, Number, Text, Sign, LineEnd, End };
  Form form = Form::End;
  /// For a text, with its escapes resolved.
  std::string text;
};

/// Python source, a token at a time. Lines inside brackets are joined, and blank ones are skipped.
class Tokens {
 public:
  explicit Tokens(std::string_view source);

  const Token& peek() const { return next_; }
  Token take();
  /// Takes the next token if it is this word or sign.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  bool is_at(std::string_view text) const { return next_.form != Token::Form::Text && next_.text == text; }

  /// Of the line of the next token. -1 at the end.
  int indent() const { return next_.form == Token::Form::End ? -1 : indent_; }
  int line() const { return line_; }

 private:
  Token scan();
  void skip_space();
  std::string scan_text();
  std::string take_while(bool (*belongs)(char letter, char previous));

  std::string_view rest_;
  Token next_;
  int line_ = 1;
  int indent_ = 0;
  int open_brackets_ = 0;
  bool is_line_start_ = true;
};

}  // namespace netgraft::torch::syntax
