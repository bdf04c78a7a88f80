#include "formats/torch/read/syntax.hpp"

#include <unordered_map>

#include "formats/torch/read/tokens.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::torch::syntax {
namespace {

using ExpressionForm = Expression::Form;
constexpr int kDeepestNesting = 200;

Expression constant(const Datum& datum) { return {.constant = datum}; }

Expression number(const std::string& text) {
  if (const auto integer = parse_integer(text)) return constant(Datum::of(*integer));
  const auto real = parse_real(text);
  require(real.has_value(), "the number {} is not supported", text);
  return constant(Datum::of(*real));
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(source) {}
  int line() const { return tokens_.line(); }

  File file() {
    File file;
    while (tokens_.indent() >= 0) {
      if (tokens_.accept("class")) {
        Class& defined = file.classes[word()];
        defined = class_body();
      } else if (tokens_.accept("def")) {
        Function& defined = file.functions[word()];
        defined = function();
      } else {
        // Early releases start with imports and a version number.
        while (tokens_.take().form != Token::Form::LineEnd) {
        }
      }
    }
    return file;
  }

  Expression whole_expression() {
    Expression result = expression();
    tokens_.expect("\n");
    return result;
  }

 private:
  struct Nesting {
    explicit Nesting(int& counter) : depth(counter), outer(counter) { deepen(); }
    void deepen() { require(++depth <= kDeepestNesting, "the code nests more than {} deep", kDeepestNesting); }
    ~Nesting() { depth = outer; }
    int& depth;
    int outer;
  };

  std::string word() {
    require(tokens_.peek().form == Token::Form::Word, "a name is expected where there is {:?}", tokens_.peek().text);
    return tokens_.take().text;
  }

  /// Reads a colon, and calls `read_line` for each indented line after it.
  void block(const auto& read_line) {
    const Nesting nesting(depth_);
    const int outer = tokens_.indent();
    tokens_.expect(":");
    tokens_.expect("\n");
    while (tokens_.indent() > outer) read_line();
  }

  /// Returns whether there was a comma.
  bool until(std::string_view closing, const auto& read_item) {
    bool has_comma = false;
    while (!tokens_.accept(closing)) {
      read_item();
      if (!tokens_.is_at(closing)) {
        tokens_.expect(",");
        has_comma = true;
      }
    }
    return has_comma;
  }

  Expression name(std::string text) {
    if (text == "None") return constant(Datum::none());
    if (text == "True" || text == "False") return constant(Datum::of(text == "True"));
    if (const auto local = slots_.find(text); local != slots_.end())
      return {.form = ExpressionForm::Local, .text = text, .slot = local->second};
    if (text == "inf" || text == "nan") return number(text);
    return {.form = ExpressionForm::Name, .text = std::move(text)};
  }

  /// The code has no operators, so a sign after a number is that of an imaginary part: "0.+2.j".
  Expression maybe_complex(Expression real) {
    if (!tokens_.is_at("+") && !tokens_.is_at("-")) return real;
    const std::string sign = tokens_.take().text == "-" ? "-" : "";
    const std::string digits = tokens_.take().text;
    require(digits.ends_with('j'), "an imaginary part is expected where there is {:?}", digits);
    const Expression maker{.form = ExpressionForm::Name, .text = "torch.complex"};
    return {.form = ExpressionForm::Call,
            .operands = {maker, real, number(sign + digits.substr(0, digits.size() - 1))}};
  }

  Expression atom() {
    Token token = tokens_.take();
    if (token.form == Token::Form::Number) return maybe_complex(number(token.text));
    if (token.form == Token::Form::Text) return {.form = ExpressionForm::Text, .text = std::move(token.text)};
    if (token.form == Token::Form::Word) return name(std::move(token.text));
    if (token.text == "-") return maybe_complex(number("-" + tokens_.take().text));
    Expression display;
    const auto item = [&] { display.operands.push_back(expression()); };
    if (token.text == "(") {
      display.form = ExpressionForm::Tuple;
      if (!until(")", item) && !display.operands.empty()) return std::move(display.operands[0]);
    } else if (token.text == "[") {
      display.form = ExpressionForm::List;
      until("]", item);
    } else {
      require(token.text == "{", "{:?} is not expected here", token.text);
      display.form = ExpressionForm::Dict;
      until("}", [&] {
        item();
        tokens_.expect(":");
        item();
      });
    }
    return display;
  }

  void argument(Expression& call) {
    Expression value = expression();
    if (tokens_.accept("=")) {
      call.keywords.push_back(std::exchange(value, expression()).text);
    } else {
      require(call.keywords.empty(), "an argument without a name follows one with a name");
    }
    call.operands.push_back(std::move(value));
  }

  Expression expression() {
    Nesting nesting(depth_);
    Expression result = atom();
    const auto wrap = [&](ExpressionForm form) {
      nesting.deepen();
      Expression outer{.form = form};
      outer.operands.push_back(std::move(result));
      result = std::move(outer);
    };
    while (true) {
      if (tokens_.accept(".")) {
        if (result.form != ExpressionForm::Name) wrap(ExpressionForm::Attribute);
        result.text += (result.text.empty() ? "" : ".") + word();
      } else if (tokens_.accept("(")) {
        wrap(ExpressionForm::Call);
        until(")", [&] { argument(result); });
      } else if (tokens_.accept("[")) {
        wrap(ExpressionForm::Index);
        until("]", [&] { result.operands.push_back(expression()); });
      } else {
        return result;
      }
    }
  }

  Expression declared(Expression target) {
    if (target.form != ExpressionForm::Name) return target;
    slots_.emplace(target.text, slots_.size());
    return name(target.text);
  }

  /// Expressions with commas between them, as one tuple if there is a comma.
  Expression expression_list(bool& has_comma) {
    Expression list{.form = ExpressionForm::Tuple};
    list.operands.push_back(expression());
    has_comma = false;
    while (tokens_.accept(",")) {
      has_comma = true;
      if (!tokens_.is_at("=") && !tokens_.is_at("\n")) list.operands.push_back(expression());
    }
    return has_comma ? list : std::move(list.operands[0]);
  }

  Statement simple_statement() {
    Statement result;
    if (tokens_.accept("return")) result.form = Statement::Form::Return;
    result.value = expression_list(result.unpacks);
    if (tokens_.accept(":")) expression();
    if (tokens_.accept("=")) {
      result.form = Statement::Form::Assign;
      bool is_list = false;
      Expression left = std::exchange(result.value, expression_list(is_list));
      for (Expression& target : result.unpacks ? std::span(left.operands) : std::span(&left, 1)) {
        result.targets.push_back(declared(std::move(target)));
      }
    }
    tokens_.expect("\n");
    return result;
  }

  /// The only inner functions are those for fork(). One runs where it stands, and its name then holds its result.
  Statement forked_task() {
    const Expression target = declared(name(word()));
    for (const char* part : {"(", ")"}) tokens_.expect(part);
    Statement task{.form = Statement::Form::If, .value = constant(Datum::of(true)), .body = statements()};
    require(!task.body.empty() && task.body.back().form == Statement::Form::Return,
            "an inner function returns nothing");
    task.body.back() = {.form = Statement::Form::Assign, .targets = {target}, .value = task.body.back().value};
    return task;
  }

  Statement statement() {
    const int indent = tokens_.indent();
    Statement result;
    if (tokens_.is_at("if") || tokens_.is_at("while")) {
      result.form = word() == "if" ? Statement::Form::If : Statement::Form::While;
      result.value = expression();
    } else if (tokens_.accept("for")) {
      result.form = Statement::Form::For;
      result.targets.push_back(declared(name(word())));
      for (const char* part : {"in", "range", "("}) tokens_.expect(part);
      result.value = expression();
      tokens_.expect(")");
    } else if (tokens_.accept("with")) {
      result.form = Statement::Form::With;
      result.value = expression();
      if (tokens_.accept("as")) result.targets.push_back(declared(name(word())));
    } else if (tokens_.accept("def")) {
      return forked_task();
    } else {
      return simple_statement();
    }
    result.body = statements();
    if (tokens_.indent() == indent && tokens_.accept("else")) result.otherwise = statements();
    return result;
  }

  std::vector<Statement> statements() {
    std::vector<Statement> body;
    block([&] { tokens_.accept("pass") ? tokens_.expect("\n") : body.push_back(statement()); });
    return body;
  }

  Function function() {
    Function result;
    tokens_.expect("(");
    until(")", [&] {
      Parameter& parameter = result.parameters.emplace_back(word());
      if (tokens_.accept(":")) parameter.annotation = expression();
      if (tokens_.accept("=")) parameter.fallback = expression();
    });
    if (tokens_.accept("->")) expression();
    for (const Parameter& parameter : result.parameters) {
      require(slots_.emplace(parameter.name, slots_.size()).second, "two parameters are named {}", parameter.name);
    }
    result.body = statements();
    result.slot_count = std::exchange(slots_, {}).size();
    return result;
  }

  Class class_body() {
    Class result;
    if (tokens_.accept("(")) until(")", [&] { result.base = expression().text; });
    block([&] {
      if (tokens_.accept("def")) {
        Function& method = result.methods[word()];
        method = function();
        return;
      }
      const std::string attribute = expression().text;
      if (tokens_.accept(":")) result.fields.emplace_back(attribute, expression());
      if (tokens_.accept("=")) result.constants[attribute] = expression();
      tokens_.expect("\n");
    });
    return result;
  }

  Tokens tokens_;
  int depth_ = 0;
  std::unordered_map<std::string, size_t> slots_;
};

}  // namespace

File parse_file(std::string_view source) {
  Parser parser(source);
  return in_context([&] { return fmt::format("line {}", parser.line()); }, [&] { return parser.file(); });
}

Expression parse_expression(std::string_view source) { return Parser(source).whole_expression(); }

}  // namespace netgraft::torch::syntax
