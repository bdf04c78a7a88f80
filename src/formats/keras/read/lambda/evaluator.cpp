#include "formats/keras/read/lambda/evaluator.hpp"

#include <algorithm>

#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"

namespace netgraft::keras::python {
namespace {

[[noreturn]] void refuse_instruction(const Instruction& instruction) {
  if (instruction.name.empty()) fail("its code has the opcode {}, which is not supported", instruction.argument);
  fail("its code has the instruction {}, which is not supported", instruction.name);
}

const auto& entry_of(const auto& table, size_t index) {
  require(index < table.size(), "its bytecode is damaged: an instruction refers to nothing");
  return table[index];
}

/// The values of all variables at the start of a call.
Objects bound_variables(const Function& function, const Objects& arguments, const Keywords& keywords, Heap& heap) {
  const Code& code = *function.code;
  heap.spend(code.variables.size() * (1 + keywords.size()));
  Objects values(code.variables.size(), Unbound{});
  const size_t taken = std::min(arguments.size(), code.positional_count);
  require(taken == arguments.size() || code.has_star, "{} takes {} arguments, but gets {}", code.name, taken,
          arguments.size());
  std::copy_n(arguments.begin(), taken, values.begin());
  const auto names = std::span(code.variables).first(code.positional_count + code.keyword_only_count);
  Keywords others;
  for (const auto& [name, value] : keywords) {
    const size_t place = std::ranges::find(names, name) - names.begin();
    require(place >= taken && (place < names.size() || code.has_double_star), "{} can't take the argument '{}'",
            code.name, name);
    if (place < names.size()) {
      values[place] = value;
    } else {
      others[name] = value;
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (!values[i].is<Unbound>()) continue;
    if (i < code.positional_count && code.positional_count - i <= function.defaults.size()) {
      values[i] = function.defaults[function.defaults.size() - (code.positional_count - i)];
    } else {
      require(function.keyword_defaults.contains(names[i]), "the file has no value for the argument '{}'", names[i]);
      values[i] = function.keyword_defaults.at(names[i]);
    }
  }
  size_t next = names.size();
  if (code.has_star) values[next++] = heap.tuple({arguments.begin() + taken, arguments.end()});
  if (code.has_double_star) values[next] = heap.dict(others);
  return values;
}

/// One call of a function.
class Frame {
 public:
  Frame(Evaluator& evaluator, const Function& function, const Objects& values)
      : evaluator_(evaluator), tracer_(evaluator.tracer()), heap_(tracer_.heap), code_(*function.code) {
    require(function.closure.size() == code_.free_count, "the file lacks the values that its function closes over");
    for (size_t i = 0; i < values.size() - code_.free_count; ++i) variables_.push_back(heap_.variable(values[i]));
    variables_.insert(variables_.end(), function.closure.begin(), function.closure.end());
  }

  /// A generator gives a tuple of all that it yields.
  Object run() {
    for (;;) {
      heap_.spend(1);
      const Instruction& instruction = entry_of(code_.instructions, next_++);
      if (instruction.op == Op::Return) return code_.is_generator ? heap_.tuple(yielded_) : pop();
      step(instruction);
    }
  }

 private:
  void push(const Object& object) { stack_.push_back(object); }

  /// The top is 1.
  Object& from_top(size_t depth) {
    require(depth > 0 && depth <= stack_.size(), "its bytecode is damaged: the stack is too short");
    return stack_[stack_.size() - depth];
  }

  Object pop() { return pop(1)[0]; }

  Objects pop(size_t count) {
    if (count > 0) from_top(count);
    Objects taken(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }

  Objects& list_at(size_t depth) {
    require(from_top(depth).is_sequence(Sequence::Kind::List), "its bytecode is damaged: it appends to no list");
    return from_top(depth).items();
  }

  void extend(Objects& items, const Object& more) {
    std::ranges::copy(tracer_.items_of(more), std::back_inserter(items));
  }

  void merge(Keywords& entries, const Object& more) {
    heap_.spend(more.as<Keywords*>()->size());
    for (const auto& [name, value] : Keywords(*more.as<Keywords*>())) entries[name] = value;
  }

  Keywords pop_pairs(size_t count) {
    const Objects items = pop(2 * count);
    Keywords entries;
    for (size_t i = 0; i < items.size(); i += 2) entries[items[i].text()] = items[i + 1];
    return entries;
  }

  /// A tuple of names lies on top of their values.
  Keywords pop_named() {
    const Objects names = pop().items();
    const Objects values = pop(names.size());
    Keywords entries;
    for (size_t i = 0; i < names.size(); ++i) entries[names[i].text()] = values[i];
    return entries;
  }

  void call(Op op, uint32_t argument) {
    Keywords keywords;
    Objects arguments;
    if (op == Op::CallUnpacked) {
      if ((argument & 1U) != 0) merge(keywords, pop());
      arguments = tracer_.items_of(pop());
    } else if (op == Op::CallWithPairs) {
      if ((argument & kCallHasDoubleStar) != 0) merge(keywords, pop());
      const Object starred = (argument & kCallHasStar) != 0 ? pop() : heap_.tuple({});
      keywords.merge(pop_pairs((argument >> 8U) & UINT8_MAX));
      arguments = pop(argument & UINT8_MAX);
      extend(arguments, starred);
    } else {
      if (op == Op::CallWithNames) keywords = pop_named();
      arguments = pop(argument - keywords.size());
    }
    const Object callable = pop();
    push(evaluator_.call(callable, arguments, keywords));
  }

  void calculate_on_top(Op op, Arithmetic operation) {
    const Objects operands = pop(2);
    if (op != Op::InPlace || !operands[0].is_sequence(Sequence::Kind::List))
      return push(calculate(tracer_, operation, operands[0], operands[1]));
    // A list changes for all who hold it.
    if (operation == Arithmetic::Add) {
      extend(operands[0].items(), operands[1]);
    } else {
      operands[0].items() = calculate(tracer_, operation, operands[0], operands[1]).items();
    }
    push(operands[0]);
  }

  void unpack(size_t before, std::optional<size_t> after) {
    Objects items = tracer_.items_of(pop());
    const size_t wanted = before + after.value_or(0);
    require(after ? items.size() >= wanted : items.size() == wanted, "its code unpacks {} values into {}", items.size(),
            wanted);
    if (after) {
      const Object middle = heap_.list({items.begin() + before, items.end() - *after});
      items.insert(items.erase(items.begin() + before, items.end() - *after), middle);
    }
    stack_.insert(stack_.end(), items.rbegin(), items.rend());
  }

  void start_iterating() {
    const Object iterable = pop();
    // A list may grow while it is walked.
    const Object source = iterable.is<Sequence>() ? iterable : heap_.tuple(tracer_.items_of(iterable));
    push(heap_.iterator({.items = &source.items()}));
  }

  void iterate(uint32_t end) {
    Iterator& iterator = *from_top(1).as<Iterator*>();
    require(iterator.items != nullptr, "its bytecode is damaged: it iterates over nothing");
    if (iterator.next < iterator.items->size()) return push((*iterator.items)[iterator.next++]);
    pop();
    next_ = end;
  }

  void set_function_attribute(uint32_t flag) {
    constexpr uint32_t kDefaults = 1;
    constexpr uint32_t kKeywordDefaults = 2;
    constexpr uint32_t kClosure = 8;
    const Objects operands = pop(2);
    Function& function = *operands[1].as<Function*>();
    if (flag == kDefaults) function.defaults = tracer_.items_of(operands[0]);
    if (flag == kKeywordDefaults) merge(function.keyword_defaults, operands[0]);
    if (flag == kClosure) {
      for (const Object& cell : tracer_.items_of(operands[0])) function.closure.push_back(cell.as<Cell>().content);
    }
    push(operands[1]);
  }

  /// `import a.b` gives `a`, and `from a.b import c` goes on from `a.b`.
  void import_module(std::string_view module) {
    const Objects operands = pop(2);
    require(operands[0].integer() <= 0, "its code has a relative import");
    push(resolve_module(operands[1].is<None>() ? module.substr(0, module.find('.')) : module, heap_));
  }

  void load_variable(uint32_t index) {
    const Object& value = *entry_of(variables_, index);
    require(!value.is<Unbound>(), "the file has no value for its variable '{}'", code_.variables[index]);
    push(value);
  }

  void step(const Instruction& instruction) {
    const uint32_t argument = instruction.argument;
    switch (instruction.op) {
      case Op::Pop:
        pop();
        return;
      case Op::Copy:
        return push(Object(from_top(argument)));
      case Op::Swap:
        return std::swap(from_top(1), from_top(argument));
      case Op::Rotate:
        heap_.spend(argument);
        std::rotate(&from_top(argument), &from_top(1), &from_top(1) + 1);
        return;
      case Op::LoadNone:
        return push(None{});
      case Op::LoadConstant:
        return push(entry_of(code_.constants, argument));
      case Op::LoadVariable:
        return load_variable(argument);
      case Op::LoadAndClear:
        return push(std::exchange(*entry_of(variables_, argument), Unbound{}));
      case Op::LoadCell:
        return push(Cell{entry_of(variables_, argument)});
      case Op::StoreVariable:
        *entry_of(variables_, argument) = pop();
        return;
      case Op::LoadGlobal:
        return push(resolve_global(entry_of(code_.names, argument), heap_));
      case Op::LoadAttribute:
        return push(attribute_of(tracer_, pop(), entry_of(code_.names, argument)));
      case Op::ImportName:
        return import_module(entry_of(code_.names, argument));
      case Op::ImportFrom:
        return push(attribute_of(tracer_, from_top(1), entry_of(code_.names, argument)));
      case Op::Negative:
        return push(negated(tracer_, pop()));
      case Op::Invert:
        return push(inverted(tracer_, pop()));
      case Op::Not:
        return push(!is_true(pop()));
      case Op::Binary:
      case Op::InPlace:
        return calculate_on_top(instruction.op, static_cast<Arithmetic>(argument));
      case Op::Compare: {
        const Objects operands = pop(2);
        return push(compared(tracer_, static_cast<Comparison>(argument), operands[0], operands[1]));
      }
      case Op::Subscript: {
        const Objects operands = pop(2);
        return push(item_at(tracer_, operands[0], operands[1]));
      }
      case Op::StoreSubscript: {
        const Objects operands = pop(3);
        return store_item(operands[1], operands[2], operands[0]);
      }
      case Op::BuildTuple:
        return push(heap_.tuple(pop(argument)));
      case Op::BuildList:
        return push(heap_.list(pop(argument)));
      case Op::BuildSlice: {
        Objects bounds = pop(argument);
        bounds.resize(3);
        return push(heap_.sequence(Sequence::Kind::Slice, bounds));
      }
      case Op::BuildDict:
        return push(heap_.dict(pop_pairs(argument)));
      case Op::BuildDictWithKeys:
        return push(heap_.dict(pop_named()));
      case Op::JoinLists: {
        Objects items;
        for (const Object& part : pop(argument)) extend(items, part);
        return push(heap_.list(items));
      }
      case Op::Append: {
        const Object item = pop();
        return list_at(argument).push_back(item);
      }
      case Op::Extend: {
        const Object more = pop();
        return extend(list_at(argument), more);
      }
      case Op::MergeDict: {
        const Object more = pop();
        return merge(*from_top(argument).as<Keywords*>(), more);
      }
      case Op::ListToTuple:
        return push(heap_.tuple(pop().items()));
      case Op::Unpack:
        return unpack(argument, std::nullopt);
      case Op::UnpackStarred:
        return unpack(argument & UINT8_MAX, argument >> 8U);
      case Op::GetIterator:
        return start_iterating();
      case Op::ForEach:
        return iterate(argument);
      case Op::Jump:
        next_ = argument;
        return;
      case Op::JumpIfFalse:
      case Op::JumpIfTrue:
        if (is_true(pop()) == (instruction.op == Op::JumpIfTrue)) next_ = argument;
        return;
      case Op::MakeFunction:
        return push(heap_.function(pop().as<const Code*>()));
      case Op::SetFunctionAttribute:
        return set_function_attribute(argument);
      case Op::Call:
      case Op::CallWithNames:
      case Op::CallWithPairs:
      case Op::CallUnpacked:
        return call(instruction.op, argument);
      case Op::Yield:
        return yielded_.push_back(std::exchange(from_top(1), None{}));
      case Op::Raise:
        fail("its code raises an exception for these inputs");
      default:
        refuse_instruction(instruction);
    }
  }

  Evaluator& evaluator_;
  Tracer& tracer_;
  Heap& heap_;
  const Code& code_;
  std::vector<Object*> variables_;
  Objects stack_;
  Objects yielded_;
  size_t next_ = 0;
};

}  // namespace

Object Evaluator::call(const Object& callable, const Objects& arguments, const Keywords& keywords) {
  if (callable.is<Name>()) return call_library(tracer_, callable.as<Name>().path, arguments, keywords);
  if (callable.is<Method>()) {
    require(keywords.empty(), "its code passes keywords to the method '{}'", callable.as<Method>().name);
    return call_method(tracer_, callable.as<Method>(), arguments);
  }
  const Function* function = callable.as<Function*>();
  if (!function->code->is_generator) return run(*function, arguments, keywords);
  // It runs to its end at the first use, which a generator with statements could notice.
  require(function->code->name == "<genexpr>", "its code has the generator {}", function->code->name);
  return tracer_.heap.iterator({.generate = [=, this] { return run(*function, arguments, keywords).items(); }});
}

Object Evaluator::run(const Function& function, const Objects& arguments, const Keywords& keywords) {
  ++depth_;
  require(depth_ <= kDeepestNesting, "its calls are nested more than {} deep", kDeepestNesting);
  const Object result = Frame(*this, function, bound_variables(function, arguments, keywords, tracer_.heap)).run();
  --depth_;
  return result;
}

void check_opening(const Code& code, Heap& heap) {
  Object top;
  for (const Instruction& instruction : code.instructions) {
    const Op op = instruction.op;
    if (op == Op::Return || op == Op::Jump || op == Op::JumpIfFalse || op == Op::JumpIfTrue || op == Op::ForEach)
      return;
    if (op == Op::Unsupported) refuse_instruction(instruction);
    if (op == Op::LoadGlobal) {
      top = resolve_global(entry_of(code.names, instruction.argument), heap);
    } else if (op == Op::LoadAttribute && top.is<Name>()) {
      top = resolve_name(fmt::format("{}.{}", top.as<Name>().path, entry_of(code.names, instruction.argument)), heap);
    } else {
      if (top.is<Name>()) require_known_name(top.as<Name>().path);
      top = None{};
    }
  }
}

}  // namespace netgraft::keras::python
