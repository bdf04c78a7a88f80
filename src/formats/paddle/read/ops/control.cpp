// Branches, loops, lists, and the operators that only pass a value on.
#include <algorithm>
#include <cmath>

#include "builder/control_flow.hpp"
#include "formats/paddle/read/ops/arrays.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/program.hpp"

namespace netgraft::paddle {
namespace {

Outputs pass_through(Context& c) {
  // Devices, what to print, and the boundaries of sequences, which no operator that netgraft translates looks at.
  for (const Attribute& attribute : c.source().attributes) c.ignore(attribute.name);
  return c.input(0);
}

/// Translators take the tensors from list_input(), so this sequence is only ever kept for a user's own operator.
Outputs combine(Context& c) {
  Values items;
  for (size_t i = 0; i < c.inputs().size(); ++i) items.push_back(c.cast(c.input(i), c.input(0)->dtype()));
  return items.empty() ? c.op("SequenceEmpty", {}) : c.op("SequenceConstruct", items);
}

Outputs list_items(Context& c) { return list_input(c, 0); }

Outputs list_item(Context& c) {
  const Values items = list_input(c, 0);
  return items[normalize_axis(c.int_attr("index"), std::ssize(items))];
}

/// Whether the value only holds a variable's place until it is assigned, so that its type means nothing.
bool is_blank(const Value* value) {
  const auto number = constant_scalar(value);
  return value->produced_by("SequenceEmpty") != nullptr || (number && std::abs((*number / kUnassigned) - 1) < 1e-6);
}

/// `value` in a form that can stand where another path gives a value of type `other`.
Value* agreeing(Builder& b, Value* value, const Type& other) {
  if (is_blank(value)) return other.is_tensor() ? zeros_of(b, other) : empty_sequence_of(b, other);
  // Programs mix the two ways to hold one number.
  const bool lacks_axis = value->type.is_tensor() && value->type.shape == Shape() && other.shape == Shape{1};
  return lacks_axis ? b.unsqueeze(value, {0}) : value;
}

Values agreeing_branches(Builder& outer, Value* condition, const Branch& then_branch, const Branch& else_branch) {
  std::optional<Builder> first;
  const auto build_first = [&](Builder& b) { return then_branch(first.emplace(b)); };
  const auto build_second = [&](Builder& b) {
    Values results = else_branch(b);
    if (!first || first->graph().outputs().size() != results.size()) return results;
    for (size_t i = 0; i < results.size(); ++i) {
      Value* other = first->graph().outputs()[i];
      if (!is_blank(results[i])) first->graph().set_output(i, agreeing(*first, other, results[i]->type));
      results[i] = agreeing(b, results[i], first->graph().outputs()[i]->type);
    }
    return results;
  };
  return conditional(outer, condition, build_first, build_second);
}

Outputs branch(Context& c) {
  require(is_pir(c) || c.flag("is_scalar_condition"), "a condition for each row of a batch is not supported");
  const auto region = [&](const char* name) {
    return [&c, name](Builder& b) { return c.lower_region(c.source().region(name), {}, b); };
  };
  return agreeing_branches(c, c.cast(c.input(0), DType::Bool), region("then_branch"), region("else_branch"));
}

Value* choose(Builder& b, Value* mask, const Values& options, size_t first) {
  if (first + 1 == options.size()) return options[first];
  const auto this_one = [&](Builder&) { return Values{options[first]}; };
  const auto a_later_one = [&](Builder& inner) { return Values{choose(inner, mask, options, first + 1)}; };
  Value* index = b.scalar_like(mask, static_cast<double>(first));
  return agreeing_branches(b, b.op("Equal", {mask, index}), this_one, a_later_one)[0];
}

Outputs select_input(Context& c) {
  const Values options = list_input(c, 0);
  require(!options.empty() && options.size() < kDeepestBlock, "it chooses among {} values", options.size());
  return choose(c, c.input(1), options, 0);
}

/// Builds the body once and throws it away, to learn what will take the place of the blanks.
void fill_blanks(Context& c, const Graph& body, Values& state) {
  Node& trial = *c.begin("Loop", {}, 0);
  Builder inner = c.inside(trial.add_region("body"));
  Values arguments;
  for (Value* value : state) arguments.push_back(is_blank(value) ? value : inner.graph().add_input("", value->type));
  std::vector<Type> types;
  for (const Value* result : c.lower_region(body, arguments, inner)) types.push_back(result->type);
  c.graph().erase(trial);
  for (size_t i = 0; i < state.size(); ++i) {
    if (is_blank(state[i])) state[i] = agreeing(c, state[i], types[i + 1]);
  }
}

Outputs loop(Context& c) {
  const Graph& body = c.source().region("body");
  Values state;
  for (size_t i = 1; i < c.inputs().size(); ++i) state.push_back(c.input(i));
  require(body.outputs().size() == state.size() + 1, "its body yields {} values for {}", body.outputs().size(),
          state.size() + 1);
  if (constant_scalar(c.input(0)) == 0) return state;
  if (std::ranges::any_of(state, is_blank)) fill_blanks(c, body, state);

  // The body computes the next condition along with the next state.
  Value* condition = c.input(0);
  const auto goes_on = [&](Builder& b, const Values&) { return b.cast(condition, DType::Bool); };
  const auto step = [&](Builder& b, const Values& current) {
    Values next = c.lower_region(body, current, b);
    condition = next[0];
    next.erase(next.begin());
    for (size_t i = 0; i < next.size(); ++i) {
      const bool is_number = next[i]->type.is_tensor() && next[i]->type.shape == Shape{1};
      next[i] = is_number && current[i]->type.shape == Shape() ? as_scalar(b, next[i])
                                                               : agreeing(b, next[i], current[i]->type);
    }
    return next;
  };
  return while_loop(c, state, goes_on, step);
}

Outputs increment(Context& c) {
  return c.add(c.input(0), c.scalar_like(c.input(0), number_attr(c, either_name(c, "value", "step"), 1)));
}

}  // namespace

Family control_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"assign assign_array assign_array_ assign_out assign_out_", "assign", pass_through},
      {"builtin.combine", "", combine},
      {"builtin.slice", "", list_item},
      {"builtin.split", "", list_items},
      {"if", "conditional_block", branch},
      {"increment", "increment", increment},
      {"", "lod_reset", pass_through, "X Y"},
      {"memcpy", "memcpy", pass_through},
      {"print", "print", pass_through, "In"},
      {"", "select_input", select_input, "X Mask"},
      {"share_data share_data_", "share_data", pass_through},
      {"while", "while", loop},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
