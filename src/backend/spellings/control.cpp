// If, Loop and Scan as the target's "if" and "while". A "while" takes its first condition and then its state, and its
// body gives the next of each.
#include <ranges>

#include "analysis/iteration.hpp"
#include "backend/spellings.hpp"
#include "builder/slicing.hpp"
#include "support/indexed.hpp"

namespace netgraft::spellings {
namespace {

Outputs branch(Mapping& c) {
  std::vector<Type> types;
  for (const Value* output : c.node.outputs()) types.push_back(output->type);
  std::erase_if(types, [&, index = size_t{0}](const Type&) mutable { return !c.is_wanted(index++); });
  const Values results = c.emit_n(types, "if", {as_scalar(c, c.input())});
  for (const Region& old : c.node.regions()) {
    Graph& region = results[0]->producer()->add_region(old.name);
    region.absorb(*old.graph, nullptr);
    for (const auto& [index, value] : indexed(old.graph->outputs())) {
      if (c.is_wanted(index)) region.add_output(value);
    }
  }
  Values all;
  auto next = results.begin();
  for (size_t i = 0; i < c.node.output_count(); ++i) all.push_back(c.is_wanted(i) ? *next++ : nullptr);
  return all;
}

struct Steps {
  /// Either may be null.
  Value* count;
  Value* condition;
  /// The inputs of the old body, from the number of the iteration and the state.
  std::function<Values(Builder&, Value* number, const Values& state)> arguments;
};

/// What each iteration gives is gathered in one vector, after a spare element, and gets its shape at the end.
Values iterate(Mapping& c, const Iteration& iteration, const Steps& loop) {
  Graph& old = iteration.body;
  const size_t carried = iteration.carried;
  const auto goes_on = [&](Builder& b, Value* number, Value* condition) {
    Value* is_early = loop.count != nullptr ? b.op("Less", {number, as_scalar(b, loop.count)}) : nullptr;
    if (loop.condition == nullptr) return is_early;
    return is_early != nullptr ? b.op("And", {is_early, as_scalar(b, condition)}) : as_scalar(b, condition);
  };
  require(loop.count != nullptr || loop.condition != nullptr, "it never ends");
  Values operands{goes_on(c, c.integer(0), loop.condition), c.integer(0)};
  std::vector<Type> types{{DType::Int64, Shape()}};
  for (size_t i = 0; i < carried; ++i) {
    operands.push_back(c.node.required_input(iteration.first_input + i));
    types.push_back(old.inputs()[iteration.first_input + i]->type);
    require(types.back().shape.has_value(), "the rank of what it carries changes, which {} can't follow",
            c.rules.title);
  }
  const Values gathered =
      old.outputs() | std::views::drop(iteration.first_output + carried) | std::ranges::to<Values>();
  for (const Value* item : gathered) {
    Ints without_items{0};
    for (const Dim size : item->shape()) without_items.push_back(size.constant().value_or(1));
    operands.insert(operands.end(), {c.unsqueeze(c.scalar_like(item, 0), {0}), c.ints(without_items)});
    types.insert(types.end(), {{item->dtype(), unknown_shape(1)}, {DType::Int64, Shape{item->rank() + 1}}});
  }
  if (const std::string_view copy = c.rules.copy_for_loop; !copy.empty()) {
    for (Value*& operand : operands) operand = c.emit_as(operand->type, copy, {operand});
  }

  const Values last = c.emit_n(types, "while", operands);
  Graph& body = last[0]->producer()->add_region("body");
  Builder b = c.inside(body);
  for (const Type& type : types) body.add_input("", type);
  const Values& state = body.inputs();
  for (const auto& [input, argument] :
       std::views::zip(old.inputs(), loop.arguments(b, state[0], {state.begin() + 1, state.begin() + 1 + carried})))
    input->replace_uses_with(argument);
  body.absorb(old, nullptr);
  Value* number = b.add(state[0], b.integer(1));
  body.add_output(goes_on(b, number, iteration.is_loop ? old.outputs()[0] : nullptr));
  body.add_output(number);
  Values results(last.begin() + 1, last.begin() + 1 + carried);
  for (size_t i = 0; i < carried; ++i) body.add_output(old.outputs()[iteration.first_output + i]);
  for (size_t i = 0; i < gathered.size(); ++i) {
    Value* item = old.outputs()[iteration.first_output + carried + i];
    const size_t place = 1 + carried + (2 * i);
    body.add_output(b.concat({state[place], flattened(b, item)}, 0));
    body.add_output(b.concat({as_index_list(b, number), b.sizes_of(item, all_axes(item))}, 0));
    results.push_back(c.reshape(c.slice(last[place], 0, 1), last[place + 1]));
    results.back()->type.shape = item->shape();
    results.back()->type.shape->insert(results.back()->type.shape->begin(), Dim::unknown());
  }
  return results;
}

Outputs loop(Mapping& c) {
  const auto arguments = [](Builder& b, Value* number, Values state) {
    state.insert(state.begin(), {number, b.scalar(DType::Bool, 1)});
    return state;
  };
  return iterate(c, Iteration(c.node), {c.node.input(0), c.node.input(1), arguments});
}

Outputs scan(Mapping& c) {
  const Values& inputs = c.node.inputs();
  const Iteration iteration(c.node);
  const size_t carried = iteration.carried;
  Value* count = size_of(c, inputs[carried], iteration.input_axis(carried));
  const auto arguments = [&](Builder& b, Value* number, Values state) {
    for (size_t i = carried; i < inputs.size(); ++i) {
      Value* place = iteration.reads_backwards(i) ? b.sub(b.sub(count, b.integer(1)), number) : number;
      state.push_back(b.gather(inputs[i], place, iteration.input_axis(i)));
    }
    return state;
  };
  Values results = iterate(c, iteration, {count, nullptr, arguments});
  for (size_t i = carried; i < results.size(); ++i) {
    Value*& y = results[i];
    if (iteration.writes_backwards(i)) y = flipped(c, y, {0});
    Ints order = all_axes(y);
    std::rotate(order.begin(), order.begin() + 1,
                order.begin() + 1 + normalize_axis(iteration.output_axis(i), y->rank()));
    y = c.transpose(y, order);
  }
  return results;
}

}  // namespace

Mappers control_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"If", branch, Takes::Anything},
      {"Loop", loop, Takes::Anything},
      {"Scan", scan, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
