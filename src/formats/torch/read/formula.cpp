#include "formats/torch/read/formula.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "formats/torch/read/control.hpp"
#include "formats/torch/read/tokens.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

using syntax::Token;

// Python's levels of precedence, where they are needed by name.
constexpr int kChoice = 0;
constexpr int kNot = 3;
constexpr int kComparison = 4;
constexpr int kSign = 11;
constexpr int kPower = 12;
constexpr int kAtom = 13;

struct Infix {
  std::string_view sign;
  int level;
  std::string_view op;
};

constexpr auto kInfixes = std::to_array<Infix>({
    {"or", 1, "aten::__or__"},
    {"and", 2, "aten::__and__"},
    {"==", kComparison, "aten::eq"},
    {"!=", kComparison, "aten::ne"},
    {"<", kComparison, "aten::lt"},
    {"<=", kComparison, "aten::le"},
    {">", kComparison, "aten::gt"},
    {">=", kComparison, "aten::ge"},
    {"|", 5, "aten::__or__"},
    {"^", 6, "aten::__xor__"},
    {"&", 7, "aten::__and__"},
    {"+", 9, "aten::add"},
    {"-", 9, "aten::sub"},
    {"*", 10, "aten::mul"},
    {"/", 10, "aten::div"},
    {"//", 10, "aten::floordiv"},
    {"%", 10, "aten::remainder"},
    {"**", kPower, "aten::pow"},
});

const Infix* find_infix(std::string_view sign) {
  const auto* found = std::ranges::find(kInfixes, sign, &Infix::sign);
  return found != kInfixes.end() ? found : nullptr;
}

/// Those of one operand, unless they are a minimum or a maximum.
std::string_view operator_of_function(std::string_view name) {
  static const std::map<std::string_view, std::string_view> operators = {
      {"abs", "prim::abs"},     {"ceil", "aten::ceil"},   {"cos", "aten::cos"},   {"floor", "aten::floor"},
      {"log2", "aten::log2"},   {"max", "prim::max"},     {"min", "prim::min"},   {"neg", "aten::neg"},
      {"not", "aten::__not__"}, {"sin", "aten::sin"},     {"sqrt", "aten::sqrt"}, {"tan", "aten::tan"},
      {"tanh", "aten::tanh"},   {"float", "aten::Float"}, {"trunc", "aten::Int"}, {"round", "aten::round"}};
  return operators.contains(name) ? operators.at(name) : "";
}

/// Python's own word for one of SymPy's or PyTorch's.
std::string plain_name(const std::string& function) {
  static const std::map<std::string_view, std::string_view> names = {
      {"Add", "+"},          {"CleanDiv", "//"},     {"FloorDiv", "//"},
      {"Max", "max"},        {"Min", "min"},         {"Mod", "%"},
      {"Mul", "*"},          {"Pow", "**"},          {"PythonMod", "%"},
      {"_sym_sqrt", "sqrt"}, {"sym_float", "float"}, {"int", "trunc"},
      {"sym_max", "max"},    {"sym_min", "min"},     {"cast_symbool_to_symint_guardless", "trunc"}};
  return names.contains(function) ? std::string(names.at(function)) : function;
}

Formula joined(std::string op, Formula left, Formula right) {
  Formula result = Formula::operation(std::move(op), {});
  result.operands.push_back(std::move(left));
  result.operands.push_back(std::move(right));
  return result;
}

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : tokens_(text) {}

  Formula whole() {
    Formula result = choice(0);
    require(pending_.empty(), "{:?} is not expected here", pending_);
    tokens_.expect("\n");
    return result;
  }

 private:
  static int deeper(int depth) {
    constexpr int kDeepest = 300;
    require(depth < kDeepest, "it nests more than {} deep", kDeepest);
    return depth + 1;
  }

  /// The operator that comes next, if any. Signs of two letters come as two tokens, so it is kept once it is read.
  const Infix* next_infix() {
    if (!pending_.empty()) return find_infix(pending_);
    const Token& next = tokens_.peek();
    if (next.form == Token::Form::Text || (find_infix(next.text) == nullptr && next.text != "=" && next.text != "!"))
      return nullptr;
    pending_ = tokens_.take().text;
    if (tokens_.peek().form == Token::Form::Sign && find_infix(pending_ + tokens_.peek().text) != nullptr)
      pending_ += tokens_.take().text;
    return find_infix(pending_);
  }

  Formula choice(int depth) {
    Formula result = binary(kChoice + 1, depth);
    if (!tokens_.accept("if")) return result;
    result = joined("if", std::move(result), binary(kChoice + 1, depth));
    tokens_.expect("else");
    result.operands.push_back(choice(deeper(depth)));
    return result;
  }

  Formula binary(int lowest, int depth) {
    Formula result = unary(deeper(depth));
    bool has_compared = false;
    for (const Infix* infix = next_infix(); infix != nullptr && infix->level >= lowest; infix = next_infix()) {
      pending_.clear();
      depth = deeper(depth);
      require(!has_compared || infix->level != kComparison, "a chain of comparisons is not supported");
      has_compared = infix->level == kComparison;
      Formula right = binary(infix->level == kPower ? kSign : infix->level + 1, depth);
      result = joined(std::string(infix->sign), std::move(result), std::move(right));
    }
    return result;
  }

  Formula unary(int depth) {
    if (tokens_.accept("not")) return Formula::operation("not", {binary(kNot, depth)});
    if (!tokens_.accept("-")) return atom(depth);
    const Formula operand = binary(kSign, depth);
    return operand.is_integer() && operand.number.integer >= 0 ? Formula::of(-operand.number.integer)
                                                               : Formula::operation("neg", {operand});
  }

  static Formula number(const std::string& text) {
    if (const auto integer = parse_integer(text)) return Formula::of(*integer);
    const auto real = parse_real(text);
    require(real.has_value(), "the number {} is not supported", text);
    return {.number = Datum::of(*real)};
  }

  Formula atom(int depth) {
    if (tokens_.accept("(")) {
      Formula inner = choice(depth);
      close(")");
      return inner;
    }
    if (tokens_.accept("L")) return source();
    const Token token = tokens_.take();
    if (token.form == Token::Form::Number) return number(token.text);
    if (token.form == Token::Form::Text) return Formula::symbol(token.text);
    require(token.form == Token::Form::Word, "{:?} is not expected here", token.text);
    std::string name = token.text;
    while (tokens_.accept(".")) name = tokens_.take().text;
    if (tokens_.accept("(")) return call(name, depth);
    if (name == "True" || name == "False") return {.number = Datum::of(name == "True")};
    return name == "inf" || name == "nan" ? number(name) : Formula::symbol(name);
  }

  void close(std::string_view sign) {
    require(pending_.empty(), "{:?} is not expected here", pending_);
    tokens_.expect(sign);
  }

  /// The keywords of a symbol only repeat its range.
  Formula call(const std::string& function, int depth) {
    Formula result = Formula::operation(plain_name(function), {});
    while (!tokens_.accept(")")) {
      Formula argument = choice(depth);
      if (pending_ == "=") {
        pending_.clear();
        choice(depth);
      } else {
        result.operands.push_back(std::move(argument));
      }
      if (!tokens_.is_at(")")) close(",");
    }
    const bool only_wraps = function == "Symbol" || function == "Integer";
    return only_wraps && result.operands.size() == 1 ? std::move(result.operands[0]) : std::move(result);
  }

  Formula source() {
    Formula result{Formula::Form::Source};
    while (true) {
      if (tokens_.accept("[")) {
        const std::string sign = tokens_.accept("-") ? "-" : "";
        result.path.push_back(sign + tokens_.take().text);
        tokens_.expect("]");
      } else if (tokens_.accept(".")) {
        result.path.push_back(tokens_.take().text);
      } else if (tokens_.accept("(")) {
        tokens_.expect(")");
      } else {
        return result;
      }
    }
  }

  syntax::Tokens tokens_;
  std::string pending_;
};

int level_of(const Formula& formula) {
  if (formula.form == Formula::Form::Number) return formula.number.known_real() < 0 ? kSign : kAtom;
  if (formula.form != Formula::Form::Operation) return kAtom;
  if (const Infix* infix = find_infix(formula.name)) return infix->level;
  if (formula.is("if")) return kChoice;
  if (formula.is("not")) return kNot;
  return formula.is("neg") ? kSign : kAtom;
}

std::string operand_text(const Formula& operand, int lowest) {
  return level_of(operand) < lowest ? fmt::format("({})", to_string(operand)) : to_string(operand);
}

void collect_symbols(const Formula& formula, Strings& names) {
  if (formula.form == Formula::Form::Symbol && !std::ranges::contains(names, formula.name))
    names.push_back(formula.name);
  for (const Formula& operand : formula.operands) collect_symbols(operand, names);
}

Dim combined(std::string_view op, Dim left, Dim right) {
  if (op == "+") return left + right;
  if (op == "-") return left - right;
  if (op == "*") return left * right;
  if (op == "//") return floor_div(left, right);
  if (op == "%") return floor_mod(left, right);
  if (op == "min") return minimum(left, right);
  if (op == "max") return maximum(left, right);
  return op == "**" && right == 2 ? left * left : Dim::unknown();
}

}  // namespace

Formula parse_formula(std::string_view text) {
  return in_context([&] { return fmt::format("the formula {:?} can't be read", text.substr(0, 200)); },
                    [&] { return FormulaParser(text).whole(); });
}

std::string to_string(const Formula& formula) {
  if (formula.form == Formula::Form::Number) return to_string(formula.number);
  if (formula.form == Formula::Form::Symbol) return formula.name;
  if (formula.form == Formula::Form::Source) return fmt::to_string(fmt::join(formula.path, "."));
  const std::vector<Formula>& operands = formula.operands;
  const int level = level_of(formula);
  if (formula.is("if") && operands.size() == 3) {
    return fmt::format("{} if {} else {}", operand_text(operands[0], level + 1), operand_text(operands[1], level + 1),
                       to_string(operands[2]));
  }
  if ((formula.is("not") || formula.is("neg")) && operands.size() == 1)
    return (formula.is("not") ? "not " : "-") + operand_text(operands[0], level);
  Strings texts;
  if (find_infix(formula.name) == nullptr) {
    for (const Formula& operand : operands) texts.push_back(to_string(operand));
    return fmt::format("{}({})", formula.name, fmt::join(texts, ", "));
  }
  const bool groups_leftwards = level != kPower && level != kComparison;
  for (const Formula& operand : operands)
    texts.push_back(operand_text(operand, texts.empty() && groups_leftwards ? level : level + 1));
  return fmt::to_string(fmt::join(texts, fmt::format(" {} ", formula.name)));
}

Strings symbols_in(const Formula& formula) {
  Strings names;
  collect_symbols(formula, names);
  return names;
}

Formula substituted(const Formula& formula, const std::function<Formula(const Formula&)>& replace) {
  if (formula.form == Formula::Form::Number) return formula;
  if (formula.form != Formula::Form::Operation) return replace(formula);
  Formula result = Formula::operation(formula.name, {});
  for (const Formula& operand : formula.operands) result.operands.push_back(substituted(operand, replace));
  return result;
}

Dim dim_of(const Formula& formula) {
  if (formula.is_integer()) return formula.number.integer;
  if (formula.form == Formula::Form::Symbol) return Dim::named(formula.name);
  if (formula.is("neg") && formula.operands.size() == 1) return -dim_of(formula.operands[0]);
  if (formula.operands.size() < 2) return Dim::unknown();
  Dim result = dim_of(formula.operands[0]);
  for (size_t i = 1; i < formula.operands.size(); ++i)
    result = combined(formula.name, result, dim_of(formula.operands[i]));
  return result;
}

Datum evaluate(const Formula& formula, Machine& machine, const std::function<Datum(const std::string&)>& symbol) {
  if (formula.form == Formula::Form::Number) return formula.number;
  if (formula.form != Formula::Form::Operation) return symbol(formula.name);
  const auto operand = [&](size_t index) { return evaluate(formula.operands[index], machine, symbol); };
  machine.heap.allow_translation();
  if (formula.is("if") && formula.operands.size() == 3) {
    const Datum result = machine.heap.tuple({Datum()});
    const auto arm = [&](size_t index) {
      return [&, index] {
        const Datum value = operand(index);
        machine.heap.edit(result.cell).items[0] = value;
      };
    };
    branch(machine, operand(1), arm(0), arm(2));
    return result.items()[0];
  }
  const Infix* infix = find_infix(formula.name);
  const std::string_view op = infix != nullptr ? infix->op : operator_of_function(formula.name);
  const bool takes_several = infix != nullptr || formula.is("min") || formula.is("max");
  require(!op.empty() && (takes_several ? formula.operands.size() > 1 : formula.operands.size() == 1),
          "the function {} is not supported with {} arguments", formula.name, formula.operands.size());
  Datum result = operand(0);
  if (!takes_several) return machine.call(op, {result});
  for (size_t i = 1; i < formula.operands.size(); ++i) {
    Datum next = operand(i);
    // An input that breaks another guard may make a divisor 0, which would kill the runtime's process.
    if ((formula.is("%") || formula.is("//")) && formula.operands[i].form != Formula::Form::Number)
      next = machine.call(operator_of_function("max"), {next, Datum::of(int64_t{1})});
    result = machine.call(op, {result, next});
  }
  return result;
}

}  // namespace netgraft::torch
