// Python's lists, tuples, dicts and texts. A list whose length depends on data is an ONNX sequence.
#include <ranges>

#include "formats/torch/read/ops/families.hpp"
#include "support/indexed.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

Datum count(size_t size) { return Datum::of(static_cast<int64_t>(size)); }
Content& changed(Call& c) { return c.heap().mutate(c.arg(0).cell, fmt::format("aten::{}", c.name())); }
Value* sequence_of(Call& c) {
  const Content& content = c.arg(0).cell->content;
  if (content.doubt.is(Kind::Failed)) fail("{}", content.doubt.cell->text);
  return content.value;
}
Value* as_element(Call& c, const Datum& item) { return c.operand(item, sequence_of(c)->dtype()); }

size_t checked_place(int64_t index, size_t size) {
  const int64_t place = index < 0 ? index + static_cast<int64_t>(size) : index;
  if (place < 0 || std::cmp_greater_equal(place, size)) throw Raised{"list index out of range"};
  return place;
}

Result container_length(Call& c) {
  if (c.arg(0).is(Kind::Text)) return count(c.arg(0).text().size());
  return c.arg(0).is_open_list() ? Datum::of(c.op("SequenceLength", {sequence_of(c)})) : count(c.arg(0).items().size());
}

Datum open_item(Call& c, Value* sequence, Value* index, bool is_number) {
  Value* value = c.op("SequenceAt", {sequence, index});
  if (is_number) return Datum::of(value);
  const Datum item = c.machine.tensor(value);
  Heap::relate(item.cell, c.arg(0).cell);
  return item;
}

Result item(Call& c) {
  const Datum& list = c.arg(0);
  if (list.is_open_list()) return open_item(c, sequence_of(c), c.index("idx"), list.cell->content.holds_numbers);
  const Data& items = list.items();
  if (c.arg("idx").value == nullptr) return items[checked_place(c.int_arg("idx"), items.size())];
  if (items.empty()) throw Raised{"list index out of range"};
  require(items[0].is_number() || items[0].is(Kind::Tensor),
          "which of a list of {} is taken must be known when converting", items[0].kind);
  Values values;
  for (const Datum& each : items)
    values.push_back(each.is_number() ? c.unsqueeze(c.operand(each, dtype_of_number(each.kind)), {0}) : c.tensor(each));
  if (items[0].is_number()) return Datum::of(c.gather(c.concat(values, 0), c.index("idx")));
  const Datum chosen = open_item(c, c.op("SequenceConstruct", values), c.index("idx"), false);
  for (const Datum& each : items) Heap::relate(chosen.cell, root_of(each.cell));
  return chosen;
}

void insert_into_open(Call& c, const Datum& item, Value* index) {
  Value* longer = c.op("SequenceInsert", {sequence_of(c), as_element(c, item), index});
  // Later writes to the item can't reach the sequence.
  if (item.is(Kind::Tensor)) root_of(item.cell)->aliases.push_back(c.arg(0).cell);
  changed(c).value = longer;
}

void add_to_end(Call& c, const Datum& item) {
  if (c.arg(0).is_open_list()) return insert_into_open(c, item, nullptr);
  changed(c).items.push_back(item);
}

Result append(Call& c) {
  add_to_end(c, c.arg("el"));
  return c.arg(0);
}

Result extend(Call& c) {
  c.heap().spend(c.arg(1).items().size());
  for (const Datum& item : Data(c.arg(1).items())) add_to_end(c, item);
  return c.arg(0);
}

Result insert(Call& c) {
  const int64_t size = std::ssize(c.arg(0).items());
  const int64_t index = c.int_arg("idx");
  Data& items = changed(c).items;
  c.heap().spend(size);
  items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size), c.arg("el"));
  return Datum::none();
}

Result set_item(Call& c) {
  if (c.arg(0).is_open_list()) {
    Value* size = c.op("SequenceLength", {sequence_of(c)});
    Value* place = floor_modulo(c, c.index("idx"), size);
    Value* shorter = c.op("SequenceErase", {sequence_of(c), c.index("idx")});
    changed(c).value = shorter;
    insert_into_open(c, c.arg("el"), place);
  } else {
    const size_t place = checked_place(c.int_arg("idx"), c.arg(0).items().size());
    changed(c).items[place] = c.arg("el");
  }
  return c.arg(0);
}

Datum erase_at(Call& c, size_t place) {
  Content& content = changed(c);
  const Datum erased = content.items[place];
  c.heap().spend(content.items.size() - place);
  content.items.erase(content.items.begin() + place);
  if (!content.keys.empty()) content.keys.erase(content.keys.begin() + place);
  return erased;
}

Result pop(Call& c) {
  if (!c.arg(0).is_open_list()) return erase_at(c, checked_place(c.int_arg("idx"), c.arg(0).items().size()));
  const Result last = item(c);
  Value* shorter = c.op("SequenceErase", {sequence_of(c), c.index("idx")});
  changed(c).value = shorter;
  return last;
}

Result clear(Call& c) {
  changed(c) = {};
  return Datum::none();
}

Result reverse(Call& c) {
  c.heap().spend(c.arg(0).items().size());
  std::ranges::reverse(changed(c).items);
  return Datum::none();
}

Result sorted(Call& c) {
  Data items = c.arg(0).items();
  std::ranges::stable_sort(items, {}, &Datum::known_real);
  if (c.flag("reverse")) std::ranges::reverse(items);
  if (c.name() == "sort") changed(c).items = items;
  return c.heap().list(items);
}

Result copy_container(Call& c) {
  return Datum{.kind = c.arg(0).is(Kind::Dict) ? Kind::Dict : Kind::List,
               .cell = c.heap().make(c.arg(0).cell->content)};
}

Ints sliced_places(Call& c, int64_t size) {
  const int64_t step = c.int_arg("step");
  require(step != 0, "its step is 0");
  const auto bound = [&](std::string_view name, int64_t fallback) {
    if (!c.has(name)) return fallback;
    const int64_t given = c.int_arg(name);
    return std::clamp<int64_t>(given < 0 ? given + size : given, step < 0 ? -1 : 0, step < 0 ? size - 1 : size);
  };
  const int64_t end = bound("end", step < 0 ? -1 : size);
  Ints places;
  for (int64_t i = bound("start", step < 0 ? size - 1 : 0); step < 0 ? i > end : i < end;
       i += std::clamp(step, -size, size))
    places.push_back(i);
  return places;
}

Result slice_container(Call& c) {
  const Datum& whole = c.arg(0);
  if (whole.is_sequence())
    return c.heap().compound(whole.kind, permuted(whole.items(), sliced_places(c, std::ssize(whole.items()))));
  std::string letters;
  for (const int64_t place : sliced_places(c, std::ssize(whole.text()))) letters += whole.text()[place];
  return c.heap().text(letters);
}

Result joined_containers(Call& c) {
  if (c.arg(0).is(Kind::Text)) return c.heap().text(c.arg(0).text() + c.arg(1).text());
  const Datum result{.kind = c.arg(0).kind, .cell = c.heap().make(c.arg(0).cell->content)};
  c.heap().spend(c.arg(1).items().size());
  for (const Datum& item : c.arg(1).items()) {
    Content& content = result.cell->content;
    if (result.is_open_list()) content.value = c.op("SequenceInsert", {content.value, as_element(c, item)});
    if (!result.is_open_list()) content.items.push_back(item);
  }
  return result;
}

Result repeated(Call& c) {
  const bool list_leads = c.arg(0).is_sequence();
  const Data& items = c.arg(list_leads ? 0 : 1).items();
  const int64_t times = std::max<int64_t>(c.arg(list_leads ? 1 : 0).known_integer(), 0);
  c.heap().spend(element_count(Ints{times, std::max<int64_t>(std::ssize(items), 1)}));
  return c.heap().list(std::views::repeat(items, times) | std::views::join | std::ranges::to<Data>());
}

Datum are_same(Call& c, const Datum& a, const Datum& b, int depth = 0) {
  if (a.is_number() && b.is_number()) return c.machine.call("aten::eq", {a, b});
  require(!a.is(Kind::Tensor) && !a.is(Kind::Dict) && !a.is(Kind::Optional) && !b.is(Kind::Optional) && depth < 32,
          "it can't compare {} with {}", a.kind, b.kind);
  if (!a.is_sequence() || !b.is_sequence()) return Datum::of(a == b);
  Datum same = Datum::of(a.items().size() == b.items().size());
  for (const auto& [left, right] : std::views::zip(a.items(), b.items())) {
    c.heap().spend(1);
    same = c.machine.call("aten::__and__", {same, are_same(c, left, right, depth + 1)});
  }
  return same;
}

Datum negated_if(Call& c, bool negates, const Datum& truth) {
  return negates ? c.machine.call("aten::__not__", {truth}) : truth;
}

Result equal_containers(Call& c) { return negated_if(c, c.name() == "ne", are_same(c, c.arg(0), c.arg(1))); }

Result identical(Call& c) {
  const auto [a, b] = c.arg(0).is(Kind::None) ? std::pair(c.arg(1), c.arg(0)) : std::pair(c.arg(0), c.arg(1));
  if (a.is(Kind::Failed) || b.is(Kind::Failed)) return a.is(Kind::Failed) ? a : b;
  const bool is_not = c.name() == "__isnot__";
  if (a.is(Kind::Optional) && b.is(Kind::None)) return negated_if(c, !is_not, Datum::of(a.value));
  return negated_if(
      c, is_not, a.is_number() || a.is(Kind::Optional) || b.is(Kind::Optional) ? are_same(c, a, b) : Datum::of(a == b));
}

Result contains(Call& c) {
  const Datum& whole = c.arg(0);
  if (whole.is(Kind::Text)) return Datum::of(whole.text().contains(c.arg(1).text()));
  if (whole.is(Kind::Dict)) return Datum::of(whole.find(c.arg(1)) != nullptr);
  Datum found = Datum::of(false);
  c.heap().spend(whole.items().size());
  for (const Datum& item : whole.items()) found = c.machine.call("aten::__or__", {found, are_same(c, item, c.arg(1))});
  return found;
}

Result index_of(Call& c) {
  for (const auto& [place, item] : indexed(c.arg(0).items())) {
    if (are_same(c, item, c.arg(1)).known_real() != 0) return count(place);
  }
  throw Raised{"the item is not in the list"};
}

template <OpName op, int64_t start>
Result folded(Call& c) {
  const Data& items = c.arg(0).items();
  const bool is_logical = op.view().contains("__");
  Datum result = is_logical                                  ? Datum::of(start != 0)
                 : op.view() == "aten::add" || items.empty() ? Datum::of(start)
                                                             : items[0];
  for (const Datum& item : items)
    result = c.machine.call(op.view(), {result, is_logical ? c.machine.call("aten::Bool", {item}) : item});
  return result;
}

Result look_up(Call& c) {
  const Datum* found = c.arg(0).find(c.arg(1));
  if (found != nullptr && c.name() != "__getitem__") c.arg(2);
  if (found != nullptr)
    return c.name() == "pop" || c.name() == "Delete" ? erase_at(c, found - c.arg(0).items().data()) : *found;
  if (c.arguments().size() < 3) throw Raised{"KeyError: " + to_string(c.arg(1))};
  if (c.name() == "setdefault") c.heap().set_item(c.arg(0), c.arg(1), c.arg(2));
  return c.arg(2);
}

Result set_key(Call& c) {
  c.heap().set_item(c.arg(0), c.arg(1), c.arg(2));
  return Datum::none();
}

Result pairs(Call& c) {
  Data all;
  for (const auto& [key, value] : std::views::zip(c.arg(0).cell->content.keys, c.arg(0).items()))
    all.push_back(c.heap().tuple({key, value}));
  return c.heap().list(all);
}

Result update(Call& c) {
  const Content other = c.arg(1).cell->content;
  for (const auto& [key, value] : std::views::zip(other.keys, other.items)) c.heap().set_item(c.arg(0), key, value);
  return Datum::none();
}

Result dict(Call& c) {
  const Datum result = c.heap().compound(Kind::Dict, {});
  for (const Datum& pair : c.has("inputs") ? c.arg(0).items() : Data()) {
    require(pair.items().size() == 2, "its items are no pairs");
    c.heap().set_item(result, pair.items()[0], pair.items()[1]);
  }
  return result;
}

Result keys(Call& c) { return c.heap().list(c.arg(0).cell->content.keys); }
Result values(Call& c) { return c.heap().list(c.arg(0).items()); }

Result letter_or_submodule(Call& c) {
  if (c.arg(0).is(Kind::Text))
    return c.heap().text({c.arg(0).text()[checked_place(c.int_arg("ind"), c.arg(0).text().size())]});
  const Datum* found = c.arg(0).find(to_string(c.arg(1)));
  require(found != nullptr, "which submodule is taken must be known when converting");
  return *found;
}

Result format(Call& c) {
  std::string text = c.arg(0).text();
  size_t start = 0;
  for (size_t i = 1; i < c.arguments().size(); ++i) {
    const std::string item = to_string(c.arg(i));
    start = text.find("{}", start);
    if (start != std::string::npos) text.replace(std::exchange(start, start + item.size()), 2, item);
  }
  return c.heap().text(text);
}

Result as_text(Call& c) { return c.heap().text(to_string(c.arg(0))); }
Result starts_with(Call& c) { return Datum::of(c.arg(0).text().starts_with(c.arg(1).text())); }
Result ends_with(Call& c) { return Datum::of(c.arg(0).text().ends_with(c.arg(1).text())); }
Result lower(Call& c) { return c.heap().text(lowercase(c.arg(0).text())); }
Result raise(Call& c) { throw Raised{to_string(c.arg(0))}; }
Result nothing(Call&) { return Datum::none(); }
Result unwrapped(Call& c) { return c.arg(0).is(Kind::Optional) ? c.arg(0).items()[0] : c.arg(0); }

}  // namespace

Family container_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"len", "a:L", container_length, Role::Holds},
      {"len", "self:D", container_length, Role::Holds},
      {"len", "s:s", container_length},
      {"__getitem__", "list:L, idx:i", item, Role::Holds},
      {"__getitem__", "self:D, key", look_up, Role::Holds},
      {"append", "self:L, el", append, Role::Holds},
      {"extend", "self:L, other:L", extend, Role::Holds},
      {"insert", "self:L, idx, el", insert, Role::Holds},
      {"_set_item", "l:L, idx, el", set_item, Role::Holds},
      {"_set_item", "l:D, idx, v", set_key, Role::Holds},
      {"pop Delete", "self:L, idx=-1", pop, Role::Holds},
      {"pop Delete", "self:D, key", look_up, Role::Holds},
      {"pop get setdefault", "self:D, key, default_value=None", look_up, Role::Holds},
      {"clear", "self:A", clear, Role::Holds},
      {"reverse", "self:L", reverse, Role::Holds},
      {"sort sorted", "self:L, reverse=False", sorted},
      {"copy list Size", "self:L", copy_container, Role::Holds},
      {"copy dict", "self:D", copy_container, Role::Holds},
      {"slice", "l:L, start=None, end=None, step=1", slice_container, Role::Holds},
      {"slice", "string:s, start=None, end=None, step=1", slice_container},
      {"add", "a:L, b:L", joined_containers, Role::Holds},
      {"add", "a:s, b:s", joined_containers},
      {"mul", "l:L, n:i", repeated, Role::Holds},
      {"mul", "n:i, l:L", repeated, Role::Holds},
      {"eq ne", "a:L, b:L", equal_containers},
      {"eq ne", "a:s, b:s", equal_containers},
      {"__is__ __isnot__", "self:A, obj", identical, Role::Holds},
      {"__contains__", "l, item", contains},
      {"index", "self:L, el", index_of},
      {"sum", "self:L", folded<"aten::add", 0>},
      {"all", "self:L", folded<"aten::__and__", 1>},
      {"any", "self:L", folded<"aten::__or__", 0>},
      {"prim::min", "self:L", folded<"prim::min", 0>},
      {"prim::max", "self:L", folded<"prim::max", 0>},
      {"dict", "inputs:L=None", dict, Role::Holds},
      {"keys", "self:D", keys},
      {"values", "self:D", values},
      {"items", "self:D", pairs},
      {"update", "~self:D, to_add:D", update},
      {"__getitem__ prim::ModuleContainerIndex", "self:A, ind", letter_or_submodule},
      {"format", "self:s, a=None, b=None, c=None, d=None, e=None, f=None, g=None, h=None", format, Role::Holds},
      {"str", "elem", as_text},
      {"startswith", "self:s, substr", starts_with},
      {"endswith", "self:s, substr", ends_with},
      {"lower", "self:s", lower},
      {"prim::RaiseException", "msg, ~cls=None", raise, Role::Holds},
      {"warn", "~message, ~stacklevel=2", nothing, Role::Holds},
      {"_unwrap_optional prim::unchecked_unwrap_optional wait", "optional", unwrapped, Role::Holds},
      // Checks that the exporter adds hold for valid inputs.
      {"_assert_scalar _assert_async", "~self:A, ~assert_msg=None", nothing},
      {"_assert_tensor_metadata", "~a, ~size=None, ~stride=None, ~dtype=None", nothing},
      {"sym_constrain_range sym_constrain_range_for_size", "~size, ~min=None, ~max=None", nothing},
      {"set_grad_enabled", "~val", nothing},
  });
  return kOperators;
}

}  // namespace netgraft::torch
