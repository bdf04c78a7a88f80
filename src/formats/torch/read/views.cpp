// The machine's tensors. A write goes up through the views to the root, and views are taken again when next read.
#include <ranges>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/torch/read/machine.hpp"

namespace netgraft::torch {
namespace {

Cell* operand_of(const Cell* view) { return view->view->arguments[0].cell; }

}  // namespace

Datum Machine::tensor(Value* value, Layout layout) {
  Cell* cell = heap.make({.value = value});
  cell->layout = value->has_rank() && value->rank() == 0 ? Layout::Contiguous : layout;
  return {.kind = Kind::Tensor, .cell = cell};
}

Value* Machine::replay(const View& view, Value* operand) {
  Data arguments = view.arguments;
  arguments[0] = tensor(operand, arguments[0].cell->layout);
  Call call(*this, builder, view.op, *view.overload, std::move(arguments));
  const size_t expected = std::exchange(expected_results, view.expected_results);
  Value* value = view.overload->row->translate(call).values.at(view.index);
  expected_results = expected;
  return value;
}

Value* Machine::read(const Datum& tensor) {
  if (tensor.is(Kind::Failed)) fail("{}", tensor.cell->text);
  require(!tensor.is(Kind::Complex),
          "ONNX has no complex tensors, and this operator can't work on their parts; use torch.view_as_real");
  require(tensor.is(Kind::Tensor), "a tensor is needed where there is {}", tensor.kind);
  const Content& root = root_of(tensor.cell)->content;
  if (root.doubt.is(Kind::Failed)) fail("{}", root.doubt.cell->text);
  std::vector<Cell*> stale;
  for (Cell* cell = tensor.cell; cell->view && cell->content.seen != root.value; cell = operand_of(cell))
    stale.push_back(cell);
  for (Cell* cell : stale | std::views::reverse) {
    Value* value = replay(*cell->view, operand_of(cell)->content.value);
    heap.edit(cell) = {.value = value, .seen = root.value};
  }
  return tensor.cell->content.value;
}

Value* Machine::put_back(const View& view, Value* part) {
  Value* whole = read(view.arguments[0]);
  Builder& b = builder;
  if (view.put_back) return view.put_back(b, whole, part, view.index);
  if (view.overload->row->role != Role::Views) return reshape_to(b, part, b.shape_of(whole));
  // The same view of the elements' positions says where each came from.
  Value* places = replay(view, reshape_to(b, positions(b, b.op("Size", {whole})), b.shape_of(whole)));
  const Values operands{flattened(b, whole), flattened(b, places), flattened(b, part)};
  return reshape_to(b, b.op("ScatterElements", operands), b.shape_of(whole));
}

void Machine::write(const Datum& tensor, Value* value) {
  std::vector<std::pair<Cell*, Value*>> views;
  Cell* cell = tensor.cell;
  for (; cell->view; cell = operand_of(cell)) {
    heap.spend(1);
    views.emplace_back(cell, value);
    value = put_back(*cell->view, value);
    // Sizes that were cut and joined again are hard to recognise.
    if (value->producer() != nullptr && value != views.back().second)
      value->type = operand_of(cell)->content.value->type;
  }
  heap.mutate(cell, current_call()).value = value;
  for (const auto& [view, content] : views) heap.edit(view) = {.value = content, .seen = value};
}

Datum Machine::view_of(const std::string& op, const Overload& overload, Call& call, Value* value, size_t index) {
  const Role role = overload.row->role;
  Cell* operand = call.arguments()[0].cell;
  Cell* root = root_of(operand);
  if (role == Role::MayReshape && operand->layout != Layout::Contiguous) {
    const Datum copy = tensor(value, call.layout.value_or(Layout::Unknown));
    Heap::relate(copy.cell, root);
    return copy;
  }
  // The other arguments must not change before the view is taken again.
  Data arguments = call.arguments();
  for (Datum& argument : arguments | std::views::drop(1)) {
    if (argument.is(Kind::Tensor)) argument = tensor(read(argument));
    if (argument.is(Kind::List)) argument.cell = heap.make(argument.cell->content);
  }
  const Datum view = tensor(value, call.layout.value_or(role == Role::Views ? Layout::Unknown : operand->layout));
  view.cell->view =
      std::make_shared<View>(root, op, &overload, std::move(arguments), index, expected_results, call.put_back);
  view.cell->content.seen = root->content.value;
  operand->has_views = true;
  return view;
}

}  // namespace netgraft::torch
