#include "formats/torch/read/joins.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "builder/tensors.hpp"

namespace netgraft::torch {
namespace {

constexpr int kDeepestContainer = 32;

/// torch.zeros(0) stands for "nothing yet", whatever rank and type come later.
bool is_placeholder(const Type& type) { return type.shape == Shape{0}; }

bool is_absent(const Datum& datum) { return datum.is(Kind::None) || datum.is(Kind::Uninitialized); }

Value* in_form(Builder& b, Value* value, const Type& type) {
  if (!is_placeholder(value->type) || !type.shape || (type.shape->size() == 1 && value->dtype() == type.dtype))
    return value;
  return zeros_of(b, type);
}

std::string path_of_item(const std::string& path, const Form& form, size_t index) {
  return (path.empty() ? "" : path + ".") +
         (index < form.keys.size() ? to_string(form.keys[index]) : std::to_string(index));
}

}  // namespace

Join::Join(Machine& machine)
    : machine_(machine), outside_(machine.builder.graph()), mark_(machine.heap.mark()), size_mark_(Dim::mark()) {}

Form Join::describe_content(Cell* cell, int depth) {
  const Content& content = cell->content;
  if (content.doubt.is(Kind::Failed)) return {.datum = content.doubt};
  const bool is_tensor = content.value != nullptr && content.value->type.is_tensor();
  Form form{.datum = {is_tensor ? Kind::Tensor : Kind::List}, .keys = content.keys};
  if (content.value != nullptr) form.type = {content.value->dtype(), content.value->type.shape};
  form.is_open = content.value != nullptr && !is_tensor;
  form.holds_numbers = content.holds_numbers;
  for (const Datum& item : content.items) form.items.push_back(describe(item, depth + 1));
  return form;
}

Form Join::describe(const Datum& datum, int depth) {
  machine_.heap.spend(1);
  Cell* cell = datum.cell;
  const bool is_old = cell != nullptr && cell->birth < mark_;
  const bool is_visible = datum.value == nullptr || datum.value->graph().encloses(outside_);
  if (cell == nullptr || datum.is(Kind::Text) || datum.is(Kind::Global) || datum.is(Kind::Failed))
    return {datum, is_visible};
  // A module is the same in all runs, or else nothing can be said of it.
  if ((datum.is(Kind::Object) && is_old) || depth > kDeepestContainer) return {datum, is_old};
  Form form = describe_content(cell, depth);
  Cell* root = root_of(cell);
  if (root->content.doubt.is(Kind::Failed)) return {is_old ? datum : root->content.doubt, is_old};
  form.datum = datum;
  form.is_fixed = is_old && is_visible;
  if (datum.is(Kind::Tensor) || datum.is(Kind::List) || datum.is(Kind::Dict) || datum.is(Kind::Object))
    form.sources = {root};
  return form;
}

bool Join::give_up(Form& form, const std::string& reason) {
  form = {machine_.heap.failed(fmt::format(
      "a value is {}, depending on data, and ONNX can't express that; fix what decides it with --input-shapes or --set",
      reason))};
  return true;
}

bool Join::widen_type(Type& type, const Type& other) const {
  const Type before = type;
  if (is_placeholder(type) != is_placeholder(other) && type.shape && other.shape && !type.shape->empty() &&
      !other.shape->empty()) {
    if (is_placeholder(type)) type = other;
    if (!type.shape->front().is_unknown_since(size_mark_)) type.shape->front() = Dim::unknown();
  } else if (type.dtype != other.dtype) {
    type.dtype = DType::Undefined;
  } else {
    netgraft::widen(type, other, size_mark_);
  }
  return type != before;
}

/// Forgets how long a list is. Returns whether ONNX has a sequence for its items.
bool Join::open(Form& list) {
  for (const Form& item : std::exchange(list.items, {})) {
    if (!item.datum.is(Kind::Tensor) && !item.datum.is_number()) return false;
    const Type type = item.datum.is_number() ? Type{dtype_of_number(item.datum.kind), Shape()} : item.type;
    if (!list.type.is_known()) list.type = type;
    widen_type(list.type, type);
    if (!list.type.is_known()) return false;
    list.holds_numbers = item.datum.is_number();
    std::ranges::copy(item.sources, std::back_inserter(list.sources));
  }
  list.is_open = true;
  return true;
}

bool Join::widen_items(Form& form, const Form& other) {
  if (!form.is_open && !other.is_open && form.items.size() == other.items.size() && form.keys == other.keys) {
    bool changed = false;
    for (auto [item, other_item] : std::views::zip(form.items, other.items))
      changed = widen(item, other_item) || changed;
    return changed;
  }
  const bool was_open = form.is_open;
  Form opened = other;
  if (!form.datum.is(Kind::List) || !form.keys.empty() || !other.keys.empty() || !open(form) || !open(opened)) {
    return give_up(form, "a container with one or another set of items");
  }
  if (!opened.type.is_known()) return !was_open;
  std::ranges::copy(opened.sources, std::back_inserter(form.sources));
  if (!form.type.is_known()) form.type = opened.type;
  form.holds_numbers = opened.holds_numbers;
  const bool changed = widen_type(form.type, opened.type);
  return form.type.is_known() ? changed || !was_open : give_up(form, "a list of one or another type of tensors");
}

bool Join::widen(Form& form, const Form& other) {
  const Kind kind = form.datum.kind;
  const Kind other_kind = other.datum.kind;
  if (kind == Kind::Unset || kind == Kind::Failed || other_kind == Kind::Uninitialized) return false;
  if (form.is_fixed && other.is_fixed && form.datum == other.datum) return false;
  if (kind == Kind::Uninitialized || other_kind == Kind::Unset || other_kind == Kind::Failed) {
    form = other;
    return true;
  }
  const auto is_optional = [](Kind which) { return which == Kind::None || which == Kind::Optional; };
  if (is_optional(kind) || is_optional(other_kind)) {
    const auto payload = [](const Form& of) {
      return of.datum.is(Kind::Optional) ? of.items[0] : of.datum.is(Kind::None) ? Form{{Kind::Uninitialized}} : of;
    };
    const bool was_optional = kind == Kind::Optional && !form.is_fixed;
    form = {.datum = {Kind::Optional}, .items = {payload(form)}};
    return widen(form.items[0], payload(other)) || !was_optional;
  }
  if (kind != other_kind) return give_up(form, fmt::format("{} or {}", kind, other_kind));
  if (kind == Kind::Text || kind == Kind::Global ||
      (kind == Kind::Object && (form.items.empty() || form.datum.cell->text != other.datum.cell->text))) {
    return give_up(form, fmt::format("{} or another", kind));
  }
  bool changed = std::exchange(form.is_fixed, false);
  for (Cell* source : other.sources) {
    if (std::ranges::contains(form.sources, source)) continue;
    form.sources.push_back(source);
    changed = changed || source->birth < mark_;
  }
  if (form.datum.is_number()) return changed;
  if (kind != Kind::Tensor) return widen_items(form, other) || changed;
  const DType dtype = form.type.dtype;
  changed = widen_type(form.type, other.type) || changed;
  return form.type.is_known() ? changed
                              : give_up(form, fmt::format("a tensor of {} or of {}", dtype, other.type.dtype));
}

bool Join::include(const Heap::Changes& run, const Heap::Changes& others) {
  const size_t known = cells_.size();
  {
    const Heap::Trial trial(machine_.heap, mark_, others);
    for (const Heap::Changes* changes : {&run, &others}) {
      for (Cell* cell : std::views::keys(*changes)) {
        if (!std::ranges::contains(std::views::keys(cells_), cell)) cells_.emplace_back(cell, describe_content(cell));
      }
    }
  }
  const Heap::Trial trial(machine_.heap, mark_, run);
  bool changed = cells_.size() > known;
  for (auto& [cell, form] : cells_) changed = widen(form, describe_content(cell)) || changed;
  return changed;
}

/// Without a `content`, these are fillers that nothing will read.
void Join::pack_content(const Form& form, const Content* content, Values& into) {
  Builder& b = machine_.builder;
  if (form.datum.is(Kind::Tensor)) {
    into.push_back(content != nullptr ? in_form(b, content->value, form.type) : zeros_of(b, form.type));
  } else if (!form.is_open) {
    for (size_t i = 0; i < form.items.size(); ++i)
      pack(form.items[i], content != nullptr ? content->items.at(i) : Datum{Kind::Uninitialized}, into);
  } else if (content != nullptr && content->value != nullptr) {
    into.push_back(content->value);
  } else if (content == nullptr || content->items.empty()) {
    into.push_back(empty_sequence_of(b, form.type));
  } else {
    Values items;
    for (const Datum& item : content->items) {
      items.push_back(item.is_number() ? number_as(b, item, form.type.dtype)
                                       : in_form(b, machine_.read(item), form.type));
    }
    into.push_back(b.op("SequenceConstruct", items));
  }
}

void Join::pack(const Form& form, const Datum& datum, Values& into) {
  Builder& b = machine_.builder;
  if (form.is_fixed || form.datum.kind <= Kind::None) return;
  if (form.datum.is(Kind::Optional)) {
    const bool is_optional = datum.is(Kind::Optional);
    into.push_back(is_optional ? datum.value : b.scalar(DType::Bool, is_absent(datum) ? 0 : 1));
    pack(form.items[0], is_optional ? datum.items()[0] : datum, into);
  } else if (form.datum.is_number()) {
    into.push_back(number_as(b, is_absent(datum) ? Datum::of(false) : datum, dtype_of_number(form.datum.kind)));
  } else {
    if (datum.is(Kind::Tensor)) machine_.read(datum);
    pack_content(form, is_absent(datum) ? nullptr : &datum.cell->content, into);
  }
}

Values Join::pack() {
  Values values;
  for (const auto& [cell, form] : cells_) pack_content(form, &cell->content, values);
  return values;
}

Content Join::unpacked_content(const Form& form, const std::string& path, const Supply& supply) {
  Content content{.keys = form.keys, .holds_numbers = form.holds_numbers};
  if (form.is_open) content.value = supply(path, {form.type.dtype, form.type.shape, Type::Kind::Sequence});
  if (form.datum.is(Kind::Tensor)) content.value = supply(path, form.type);
  for (size_t i = 0; i < form.items.size(); ++i)
    content.items.push_back(unpacked(form.items[i], path_of_item(path, form, i), supply));
  return content;
}

Datum Join::unpacked(const Form& form, const std::string& path, const Supply& supply) {
  if (form.is_fixed || form.datum.kind <= Kind::None) return form.datum;
  Datum result{form.datum.kind};
  if (form.datum.is(Kind::Optional)) {
    result.value = supply(path + ".is_set", {DType::Bool, Shape()});
    result.cell = machine_.heap.make({.items = {unpacked(form.items[0], path, supply)}});
  } else if (form.datum.is_number()) {
    result.value = supply(path, {dtype_of_number(result.kind), Shape()});
  } else {
    result.cell = machine_.heap.make(unpacked_content(form, path, supply));
    if (result.is(Kind::Object)) result.cell->text = form.datum.cell->text;
    machine_.heap.spend(form.sources.size());
    for (Cell* source : form.sources) Heap::relate(result.cell, source);
  }
  return result;
}

void Join::unpack(const Supply& supply) {
  for (const auto& [cell, form] : cells_) {
    if (form.datum.is(Kind::Failed)) {
      machine_.heap.edit(cell).doubt = form.datum;
    } else {
      Content content = unpacked_content(form, cell->path, supply);
      machine_.heap.edit(cell) = std::move(content);
    }
  }
}

void Join::unpack(const Values& values) {
  unpack([next = values.begin()](const std::string&, const Type&) mutable { return *next++; });
}

}  // namespace netgraft::torch
