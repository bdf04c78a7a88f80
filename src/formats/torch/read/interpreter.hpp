// Runs TorchScript's printed source on a machine.
#pragma once

#include <unordered_set>

#include "formats/torch/read/machine.hpp"
#include "formats/torch/read/storage.hpp"
#include "formats/torch/read/syntax.hpp"

namespace netgraft::torch {

/// The source files of an archive, each parsed when it is first needed. Names are as in "__torch__.a.b.C".
class Code {
 public:
  explicit Code(Folder folder) : folder_(std::move(folder)) {}
  /// Null if there is none.
  const syntax::Class* find_class(std::string_view name);
  const syntax::Function* find_function(std::string_view name);
  const syntax::Function* find_method(const Datum& object, std::string_view name);

 private:
  const syntax::File& file_of(std::string_view name);

  Folder folder_;
  std::map<std::string, syntax::File, std::less<>> files_;
};

class Interpreter {
 public:
  Interpreter(Machine& machine, Code& code, Data constants)
      : machine_(machine), heap_(machine.heap), code_(code), constants_(std::move(constants)) {}

  Datum call_method(const Datum& object, std::string_view name, Arguments arguments);
  /// Of an expression that has no variables.
  Datum evaluate(const syntax::Expression& expression);

  /// The modules that were saved in training mode, and run as after eval().
  std::unordered_set<const Cell*> switched_to_eval;

 private:
  using Expression = syntax::Expression;
  using Statement = syntax::Statement;

  Datum invoke(const syntax::Function& function, const Arguments& arguments);
  void run(const std::vector<Statement>& block, Cell& frame);
  void run(const Statement& statement, Cell& frame);
  void run_with(const Statement& statement, Cell& frame);
  void assign(const Expression& target, const Datum& value, Cell& frame);
  Datum evaluate(const Expression& expression, Cell& frame, size_t result_count = 1);
  Datum global(const std::string& name);
  Datum attribute(const Datum& object, std::string_view name);
  Datum call(const Expression& expression, Cell& frame, size_t result_count);
  Datum call_global(const std::string& name, Arguments arguments, size_t result_count);
  std::optional<Datum> call_with_type(const Expression& expression, Cell& frame);

  Machine& machine_;
  Heap& heap_;
  Code& code_;
  Data constants_;
  std::unordered_set<const Expression*> calls_seen_;
  int depth_ = 0;
};

}  // namespace netgraft::torch
