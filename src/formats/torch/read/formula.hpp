// Arithmetic on dimensions, as torch.export writes it: in Python for guards, and in SymPy's constructors for shapes.
#pragma once

#include <functional>

#include "formats/torch/read/machine.hpp"

namespace netgraft::torch {

struct Formula {
  enum class Form : uint8_t {
    Number,
    Symbol,
    Source,     ///< A part of the module's arguments. `path` is x, size and 1 for L['x'].size()[1].
    Operation,  ///< `name` is Python's sign or word for it, or a function without its module.
  };
  Form form = Form::Number;
  std::string name;
  std::vector<Formula> operands;
  Datum number;
  Strings path;

  static Formula of(int64_t value) { return {.number = Datum::of(value)}; }
  static Formula symbol(std::string text) { return {Form::Symbol, std::move(text)}; }
  static Formula operation(std::string op, std::vector<Formula> arguments) {
    return {Form::Operation, std::move(op), std::move(arguments)};
  }
  bool is(std::string_view op) const { return form == Form::Operation && name == op; }
  bool is_integer() const { return form == Form::Number && number.is(Kind::Int); }
};

Formula parse_formula(std::string_view text);
/// In Python, with few parentheses.
std::string to_string(const Formula& formula);
/// The names of its symbols, each once.
Strings symbols_in(const Formula& formula);
/// With each symbol and source replaced by what `replace` returns for it.
Formula substituted(const Formula& formula, const std::function<Formula(const Formula&)>& replace);
/// Symbols become named dimensions, and what a Dim can't express becomes an unknown one.
Dim dim_of(const Formula& formula);
/// As Python would compute it. It must have no sources.
Datum evaluate(const Formula& formula, Machine& machine, const std::function<Datum(const std::string&)>& symbol);

}  // namespace netgraft::torch
