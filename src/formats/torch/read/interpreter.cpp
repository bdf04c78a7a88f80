#include "formats/torch/read/interpreter.hpp"

#include <algorithm>
#include <ranges>

#include "formats/torch/read/control.hpp"
#include "support/indexed.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

using ExpressionForm = syntax::Expression::Form;
constexpr int kDeepest = 600;

/// Gives a variable another value until the end of the scope.
template <typename T>
class Temporarily {
 public:
  Temporarily(T& variable, T value) : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Temporarily(const Temporarily&) = delete;
  Temporarily& operator=(const Temporarily&) = delete;
  ~Temporarily() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

int deeper(int depth) {
  require(depth < kDeepest, "calls and blocks nest more than {} deep, or are recursive", kDeepest);
  return depth + 1;
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }
std::string_view without_last_part(std::string_view name) { return name.substr(0, name.rfind('.')); }

template <typename T>
const T* find_in(const std::map<std::string, T, std::less<>>& map, std::string_view name) {
  const auto found = map.find(name);
  return found != map.end() ? &found->second : nullptr;
}

/// The operator behind Python's int() and the like. Empty for other names.
std::string_view conversion_to(std::string_view type) {
  static const std::map<std::string_view, std::string_view> conversions = {{"int", "aten::Int"},
                                                                           {"float", "aten::Float"},
                                                                           {"bool", "aten::Bool"},
                                                                           {"str", "aten::str"},
                                                                           {"number", "aten::ScalarImplicit"}};
  return conversions.contains(type) ? conversions.at(type) : "";
}

/// Tracing makes tensors of Python's numbers. For these calls PyTorch undoes that, which matters to promotion.
bool takes_constant_as_number(const syntax::Expression& call) {
  constexpr auto kOperators = std::to_array<std::string_view>({"torch.add", "torch.sub", "torch.mul", "torch.div"});
  return call.operands.size() > 2 && call.operands[2].text.starts_with("CONSTANTS.") &&
         std::ranges::contains(kOperators, call.operands[0].text) &&
         !std::ranges::contains(call.keywords, "rounding_mode");
}

bool is_instance(const Datum& datum, const syntax::Expression& type) {
  static const std::map<std::string, Kind> kinds = {
      {"tensor", Kind::Tensor}, {"int", Kind::Int},   {"float", Kind::Float},
      {"bool", Kind::Bool},     {"str", Kind::Text},  {"list", Kind::List},
      {"tuple", Kind::Tuple},   {"dict", Kind::Dict}, {"nonetype", Kind::None}};
  require(!datum.is(Kind::Optional) && !datum.is(Kind::Failed),
          "isinstance() is asked about a value whose type depends on data");
  const auto holds = [&](const syntax::Expression& option) { return is_instance(datum, option); };
  if (type.form == ExpressionForm::Tuple) return std::ranges::any_of(type.operands, holds);
  const std::string name = lowercase(type.form == ExpressionForm::Index ? type.operands[0].text : type.text);
  if (name == "optional" || name == "union") {
    return (name == "optional" && datum.is(Kind::None)) ||
           std::ranges::any_of(type.operands | std::views::drop(1), holds);
  }
  if (!kinds.contains(name)) {
    require(!datum.is(Kind::Tuple), "isinstance() can't tell whether a tuple is a {}", type.text);
    return name == "any" || (datum.is(Kind::Object) && datum.cell->text == type.text);
  }
  if (kinds.at(name) != (datum.is(Kind::Complex) || datum.is(Kind::Quantized) ? Kind::Tensor : datum.kind))
    return false;
  if (type.operands.size() < 2 || datum.is_open_list()) return true;
  if (datum.is(Kind::Tuple)) return std::ranges::equal(datum.items(), type.operands | std::views::drop(1), is_instance);
  return std::ranges::all_of(datum.items(), [&](const Datum& item) { return is_instance(item, type.operands.back()); });
}

}  // namespace

const syntax::File& Code::file_of(std::string_view name) {
  const std::string_view module = without_last_part(name);
  if (const auto* parsed = find_in(files_, module)) return *parsed;
  std::string entry = fmt::format("code/{}", module);
  std::ranges::replace(entry, '.', '/');
  entry += ".py";
  const auto parse = [&] { return syntax::parse_file(folder_.has(entry) ? folder_.text(entry) : ""); };
  return files_.emplace(module, in_context([&] { return entry; }, parse)).first->second;
}

const syntax::Class* Code::find_class(std::string_view name) { return find_in(file_of(name).classes, last_part(name)); }

const syntax::Function* Code::find_function(std::string_view name) {
  if (const auto* function = find_in(file_of(name).functions, last_part(name))) return function;
  const syntax::Class* owner = find_class(without_last_part(name));
  return owner != nullptr ? find_in(owner->methods, last_part(name)) : nullptr;
}

const syntax::Function* Code::find_method(const Datum& object, std::string_view name) {
  const syntax::Class* type = object.is(Kind::Object) ? find_class(object.cell->text) : nullptr;
  return type != nullptr ? find_in(type->methods, name) : nullptr;
}

Datum Interpreter::call_method(const Datum& object, std::string_view name, Arguments arguments) {
  if (object.is(Kind::Failed)) return object;
  arguments.values.insert(arguments.values.begin(), object);
  if (!object.is(Kind::Object)) return machine_.call(Site{fmt::format("prim::{}", name)}, std::move(arguments));
  const syntax::Function* method = code_.find_method(object, name);
  require(method != nullptr, "the archive has no code for the method {} of {}", name, object.cell->text);
  const Temporarily path(machine_.path, object.cell->path.empty() ? machine_.path : object.cell->path);
  // Tracing leaves no flag to ask, only the value that it had.
  const Temporarily baked(machine_.has_baked_mode, switched_to_eval.contains(object.cell));
  return invoke(*method, arguments);
}

Datum Interpreter::invoke(const syntax::Function& function, const Arguments& arguments) {
  // The slot after the variables takes the result.
  Cell frame{.birth = heap_.mark(), .content = {.items = Data(function.slot_count + 1)}};
  heap_.spend(1 + (function.slot_count / 16));
  Data& slots = frame.content.items;
  const size_t positional = arguments.positional_count();
  require(positional <= function.parameters.size(), "a function of {} parameters gets {} arguments",
          function.parameters.size(), positional);
  for (const auto& [index, parameter] : indexed(function.parameters)) {
    const auto keyword = std::ranges::find(arguments.keywords, parameter.name);
    if (std::cmp_less(index, positional)) {
      slots[index] = arguments.values[index];
    } else if (keyword != arguments.keywords.end()) {
      slots[index] = arguments.values[positional + (keyword - arguments.keywords.begin())];
    } else {
      require(parameter.fallback.has_value(), "the argument {} is missing", parameter.name);
      slots[index] = evaluate(*parameter.fallback);
    }
  }
  slots.back() = Datum::none();
  run(function.body, frame);
  return slots.back();
}

void Interpreter::run(const std::vector<Statement>& block, Cell& frame) {
  const Temporarily depth(depth_, deeper(depth_));
  for (const Statement& statement : block) run(statement, frame);
}

void Interpreter::assign(const Expression& target, const Datum& value, Cell& frame) {
  if (target.form == ExpressionForm::Local) {
    heap_.edit(&frame).items[target.slot] = value;
    return;
  }
  require(target.form == ExpressionForm::Attribute, "only variables and attributes can be assigned to");
  const Datum object = evaluate(target.operands[0], frame);
  require(object.is(Kind::Object), "it sets the attribute {} of {}", target.text, object.kind);
  heap_.set_item(object, heap_.text(target.text), value);
}

void Interpreter::run_with(const Statement& statement, Cell& frame) {
  const Datum manager = evaluate(statement.value, frame);
  if (manager.is(Kind::Object) && manager.cell->text.ends_with(".autocast")) {
    const Datum* is_enabled = manager.find("_enabled");
    require(is_enabled != nullptr && is_enabled->known_real() == 0,
            "autocast is not supported; script the module without it, and convert with --fp16 or --bf16");
  }
  const Datum entered = call_method(manager, "__enter__", {});
  for (const Expression& target : statement.targets) assign(target, entered, frame);
  run(statement.body, frame);
  call_method(manager, "__exit__", {Data(3, Datum::none())});
}

void Interpreter::run(const Statement& statement, Cell& frame) {
  const auto body = [&] { run(statement.body, frame); };
  const auto value = [&] { return evaluate(statement.value, frame); };
  switch (statement.form) {
    case Statement::Form::Evaluate:
      evaluate(statement.value, frame, 0);
      return;
    case Statement::Form::With:
      return run_with(statement, frame);
    case Statement::Form::If:
      return branch(machine_, value(), body, [&] { run(statement.otherwise, frame); });
    case Statement::Form::While:
      return repeat_while(machine_, value, body);
    case Statement::Form::For:
      return repeat(machine_, value(), [&](const Datum& iteration) {
        assign(statement.targets[0], iteration, frame);
        body();
      });
    case Statement::Form::Return: {
      const Datum result = value();
      heap_.edit(&frame).items.back() = result;
      return;
    }
    case Statement::Form::Assign:
      break;
  }
  const size_t count = statement.targets.size();
  const Datum result = evaluate(statement.value, frame, count);
  if (!statement.unpacks) return assign(statement.targets[0], result, frame);
  Data items(count, result);
  if (result.is_open_list()) {
    for (size_t i = 0; i < count; ++i)
      items[i] = machine_.call("aten::__getitem__", {result, Datum::of(static_cast<int64_t>(i))});
  } else if (!result.is(Kind::Failed) && !result.is(Kind::Uninitialized)) {
    items = result.items();
  }
  if (items.size() != count) throw Raised{fmt::format("{} values can't be unpacked into {}", items.size(), count)};
  for (const auto& [target, item] : std::views::zip(statement.targets, items)) assign(target, item, frame);
}

Datum Interpreter::attribute(const Datum& object, std::string_view name) {
  if (object.is(Kind::Failed)) return object;
  // The member of an enum is its value.
  if (name == "value" && !object.is(Kind::Object) && !object.is(Kind::Tuple)) return object;
  if (name == "training" && switched_to_eval.contains(object.cell)) machine_.has_left_training = true;
  if (const Datum* own = object.find(name)) return *own;
  const syntax::Class* type = object.is(Kind::Object) ? code_.find_class(object.cell->text) : nullptr;
  const Expression* constant = type != nullptr ? find_in(type->constants, name) : nullptr;
  require(constant != nullptr, "{} {} has no attribute {}", object.kind, object.cell->text, name);
  return evaluate(*constant);
}

Datum Interpreter::global(const std::string& name) {
  if (name.starts_with("CONSTANTS.c")) {
    const auto index = parse_integer(last_part(name).substr(1));
    require(index >= 0 && index < std::ssize(constants_), "the archive lacks {}", name);
    return constants_[*index];
  }
  require(name.contains('.'), "the variable {} is not defined", name);
  const syntax::Class* owner = code_.find_class(without_last_part(name));
  if (const Expression* member = owner != nullptr ? find_in(owner->constants, last_part(name)) : nullptr)
    return evaluate(*member);
  if (name.ends_with(".value") && !name.ends_with(".value.value")) return global(std::string(without_last_part(name)));
  return heap_.text(name, Kind::Global);
}

Datum Interpreter::evaluate(const Expression& expression) {
  Cell no_variables;
  return evaluate(expression, no_variables);
}

Datum Interpreter::evaluate(const Expression& expression, Cell& frame, size_t result_count) {
  heap_.spend(1);
  const Temporarily depth(depth_, deeper(depth_));
  const auto operands = [&] {
    Data values;
    for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, frame));
    return values;
  };
  switch (expression.form) {
    case ExpressionForm::Constant:
      return expression.constant;
    case ExpressionForm::Text:
      return heap_.text(expression.text);
    case ExpressionForm::Local:
      return frame.content.items.at(expression.slot);
    case ExpressionForm::Name:
      return global(expression.text);
    case ExpressionForm::Attribute:
      return attribute(operands()[0], expression.text);
    case ExpressionForm::Call:
      if (calls_seen_.insert(&expression).second) heap_.allow_translation();
      return call(expression, frame, result_count);
    case ExpressionForm::Index:
      return machine_.call(Site{"aten::__getitem__"}, {operands()});
    case ExpressionForm::List:
      return heap_.list(operands());
    case ExpressionForm::Tuple:
      return heap_.tuple(operands());
    case ExpressionForm::Dict:
      break;
  }
  const Data pairs = operands();
  const Datum dict = heap_.compound(Kind::Dict, {});
  for (size_t i = 0; i < pairs.size(); i += 2) heap_.set_item(dict, pairs[i], pairs[i + 1]);
  return dict;
}

/// The built-in functions that take a type, which is no value.
std::optional<Datum> Interpreter::call_with_type(const Expression& expression, Cell& frame) {
  const auto& operands = expression.operands;
  const std::string& name = operands[0].text;
  if (name == "uninitialized") return Datum{Kind::Uninitialized};
  if (operands.size() != 3) return std::nullopt;
  if (name == "isinstance") return Datum::of(is_instance(evaluate(operands[1], frame), operands[2]));
  if (name != "annotate" && name != "unchecked_cast") return std::nullopt;
  const Expression& type = operands[1];
  const Datum value = evaluate(operands[2], frame);
  const bool stays_optional = type.form == ExpressionForm::Index && type.operands[0].text == "Optional";
  if (value.is(Kind::Optional) && !stays_optional) return value.items()[0];
  const std::string_view conversion = conversion_to(type.text);
  return value.is(Kind::Tensor) && !conversion.empty() ? machine_.call(Site{std::string(conversion)}, {{value}})
                                                       : value;
}

Datum Interpreter::call(const Expression& expression, Cell& frame, size_t result_count) {
  const Expression& callee = expression.operands[0];
  if (callee.form == ExpressionForm::Name) {
    if (const auto result = call_with_type(expression, frame)) return *result;
  }
  const bool is_method = callee.form == ExpressionForm::Attribute;
  const Datum subject =
      callee.form == ExpressionForm::Name ? Datum() : evaluate(is_method ? callee.operands[0] : callee, frame);
  Arguments arguments{.keywords = expression.keywords};
  for (const Expression& operand : expression.operands | std::views::drop(1))
    arguments.values.push_back(evaluate(operand, frame));
  if (takes_constant_as_number(expression) && arguments.values[1].is(Kind::Tensor) &&
      machine_.read(arguments.values[1])->rank() == 0) {
    arguments.values[1] = machine_.call("aten::item", {arguments.values[1]});
  }
  if (is_method) return call_method(subject, callee.text, std::move(arguments));
  require(callee.form == ExpressionForm::Name || subject.is(Kind::Global), "{} can't be called", subject.kind);
  return call_global(callee.form == ExpressionForm::Name ? callee.text : subject.cell->text, std::move(arguments),
                     result_count);
}

Datum Interpreter::call_global(const std::string& name, Arguments arguments, size_t result_count) {
  const auto call_operator = [&](std::string op) {
    return machine_.call(Site{std::move(op), "", std::vector<Type>(result_count)}, std::move(arguments));
  };
  if (name.starts_with("torch.")) return call_operator("aten::" + name.substr(6));
  if (name.starts_with("ops."))
    return call_operator(fmt::format("{}::{}", last_part(without_last_part(name)), last_part(name)));
  if (const std::string_view conversion = conversion_to(name); !conversion.empty())
    return call_operator(std::string(conversion));
  Data& values = arguments.values;
  if (name == "print") return Datum::none();
  if (name == "getattr" && values.size() == 2) return attribute(values[0], values[1].text());
  if (name == "setattr" && values.size() == 3 && values[0].is(Kind::Object)) {
    heap_.set_item(values[0], values[1], values[2]);
    return Datum::none();
  }
  if (name == "fork" && values.size() == 1) return values[0];
  if (!name.contains('.')) return call_operator("aten::" + name);
  if (name.ends_with(".__new__")) {
    const Datum object = heap_.compound(Kind::Object, {});
    object.cell->text = without_last_part(name);
    return object;
  }
  if (const syntax::Function* function = code_.find_function(name)) {
    // Functions are always scripted, so they get the mode from their caller.
    const Temporarily baked(machine_.has_baked_mode, false);
    return invoke(*function, arguments);
  }
  const syntax::Class* type = code_.find_class(name);
  require(type != nullptr && type->base == "NamedTuple" && type->fields.size() == values.size(),
          "the archive has no code for the function {}", name);
  Data keys;
  for (const syntax::Parameter& field : type->fields) keys.push_back(heap_.text(field.name));
  return heap_.compound(Kind::Tuple, values, keys);
}

}  // namespace netgraft::torch
