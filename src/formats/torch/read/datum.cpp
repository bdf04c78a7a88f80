#include "formats/torch/read/datum.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>

#include "platform/error.hpp"

namespace netgraft::torch {
namespace {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr uint64_t kMostSteps = 100'000;  // A step takes a hundred times as long there.
#else
constexpr uint64_t kMostSteps = 20'000'000;
#endif
/// A cell takes as much memory as this many items of a list.
constexpr uint64_t kStepsPerCell = 8;

void require_kind(const Datum& datum, bool fits, std::string_view wanted) {
  if (datum.is(Kind::Failed)) fail("{}", datum.cell->text);
  require(fits, "{} is needed where there is {}", wanted, datum.kind);
}

}  // namespace

Datum Datum::of(Value* scalar) {
  const Kind kind = scalar->dtype() == DType::Bool ? Kind::Bool : is_float(scalar->dtype()) ? Kind::Float : Kind::Int;
  const auto known = scalar->known_content();
  if (!known) return {.kind = kind, .value = scalar};
  return kind == Kind::Float ? of(known->reals().at(0)) : Datum{kind, known->ints().at(0)};
}

bool Datum::is_open_list() const { return is(Kind::List) && cell->content.value != nullptr; }

int64_t Datum::known_integer() const {
  require_kind(*this, is(Kind::Int) || is(Kind::Bool), "an int");
  known_real();
  return integer;
}

double Datum::known_real() const {
  require_kind(*this, is_number(), "a number");
  require(value == nullptr,
          "the number must be known when converting; if it depends on an input, fix that with --input-shapes or --set");
  return is(Kind::Float) ? real : static_cast<double>(integer);
}

const std::string& Datum::text() const {
  require_kind(*this, is(Kind::Text), "a text");
  return cell->text;
}

const Data& Datum::items() const {
  require_kind(*this, cell != nullptr && kind > Kind::Tensor && !is(Kind::Global), "a list");
  if (cell->content.doubt.is(Kind::Failed)) fail("{}", cell->content.doubt.cell->text);
  require(!is_open_list(),
          "the length of a list must be known when converting; if it depends on a size, fix that with --input-shapes");
  return cell->content.items;
}

const Datum* Datum::find(const Datum& key) const {
  require(key.value == nullptr, "a dict's key must be known when converting");
  const Data& all = items();
  const auto found = std::ranges::find(cell->content.keys, key);
  return found == cell->content.keys.end() ? nullptr : &all[found - cell->content.keys.begin()];
}

const Datum* Datum::find(std::string_view name) const {
  const Data& all = items();
  const Data& keys = cell->content.keys;
  const auto found =
      std::ranges::find_if(keys, [&](const Datum& key) { return key.is(Kind::Text) && key.text() == name; });
  return found == keys.end() ? nullptr : &all[found - keys.begin()];
}

bool Datum::operator==(const Datum& other) const {
  if (kind != other.kind) return false;
  if (is(Kind::Text) || is(Kind::Global)) return cell->text == other.cell->text;
  return integer == other.integer && std::bit_cast<uint64_t>(real) == std::bit_cast<uint64_t>(other.real) &&
         value == other.value && cell == other.cell;
}

std::string_view format_as(Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"an unset variable", "an uninitialized value", "a failure", "None", "a bool", "an int", "a float", "a text",
       "a tensor", "a complex tensor", "a quantised tensor", "a list", "a tuple", "a dict", "an object", "a function",
       "an Optional"});
  return kNames[std::to_underlying(kind)];
}

std::string to_string(const Datum& datum, int depth) {
  if (datum.is(Kind::None)) return "None";
  if (datum.is(Kind::Text)) return datum.text();
  if (datum.is_known_number()) {
    if (datum.is(Kind::Bool)) return datum.integer != 0 ? "True" : "False";
    return datum.is(Kind::Int) ? std::to_string(datum.integer) : fmt::format("{:#}", datum.real);
  }
  if (!datum.is_sequence() || datum.is_open_list() || depth > 1) return "?";
  Strings items;
  for (const Datum& item : datum.items()) items.push_back(to_string(item, depth + 1));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

DType dtype_of_number(Kind kind) {
  return kind == Kind::Bool ? DType::Bool : kind == Kind::Int ? DType::Int64 : DType::Float64;
}

Cell* Heap::make(Content content) {
  spend(kStepsPerCell + content.items.size());
  return &cells_.emplace_back(clock_, std::move(content));
}

Datum Heap::text(std::string letters, Kind kind) {
  spend(letters.size() / sizeof(Datum));
  Cell* cell = make();
  cell->text = std::move(letters);
  return {.kind = kind, .cell = cell};
}

Datum Heap::compound(Kind kind, Data items, Data keys) {
  return {.kind = kind, .cell = make({.items = std::move(items), .keys = std::move(keys)})};
}

Content& Heap::edit(Cell* cell) {
  if (trial_ != nullptr && cell->birth < trial_->mark_ && trial_->recorded_.insert(cell).second) {
    spend(1 + cell->content.items.size());
    trial_->originals_.emplace_back(cell, cell->content);
  }
  return cell->content;
}

Content& Heap::mutate(Cell* cell, std::string_view by) {
  if (cell->aliases.empty()) return edit(cell);
  const Datum doubt = failed(fmt::format(
      "it reads what {} may have changed in place: whether the two share memory depends on strides or on a branch "
      "taken at run time. Write to a clone(), or through view()",
      by));
  const auto is_tensor = [](const Cell* one) {
    return one->content.value != nullptr && one->content.value->type.is_tensor();
  };
  std::unordered_set<Cell*> reached{cell};
  for (std::vector<Cell*> pending{cell}; !pending.empty();) {
    const Cell* next = pending.back();
    pending.pop_back();
    spend(next->aliases.size());
    for (Cell* relative : next->aliases) {
      // A change to a list leaves its tensors as they are.
      if ((is_tensor(relative) && !is_tensor(cell)) || !reached.insert(relative).second) continue;
      edit(relative).doubt = doubt;
      pending.push_back(relative);
    }
  }
  return edit(cell);
}

void Heap::set_item(const Datum& container, const Datum& key, const Datum& item) {
  const Datum* old = container.find(key);
  const size_t index = old != nullptr ? old - container.items().data() : container.items().size();
  spend(1 + (index / kStepsPerCell));
  Content& content = mutate(container.cell, "an assignment");
  if (old != nullptr) {
    content.items[index] = item;
  } else {
    content.keys.push_back(key);
    content.items.push_back(item);
  }
}

void Heap::relate(Cell* one, Cell* other) {
  one->aliases.push_back(other);
  other->aliases.push_back(one);
}

void Heap::spend(uint64_t steps) {
  steps_ += std::min(steps, kMostSteps + allowed_ + 1);
  require(
      !is_spent(),
      "the program doesn't finish within {} steps. If it loops over a dynamic dimension, fix that with --input-shapes",
      kMostSteps);
}

bool Heap::is_spent() const { return steps_ > kMostSteps + allowed_; }

Heap::Trial::Trial(Heap& heap, uint64_t mark, const Changes& start) : heap_(heap), outer_(heap.trial_), mark_(mark) {
  for (const auto& [cell, content] : start) {
    recorded_.insert(cell);
    originals_.emplace_back(cell, std::exchange(cell->content, content));
  }
  heap.trial_ = this;
}

Heap::Trial::~Trial() {
  for (auto& [cell, content] : originals_) cell->content = std::move(content);
  heap_.trial_ = outer_;
}

Heap::Changes Heap::Trial::changes() const {
  Changes now;
  for (const auto& [cell, original] : originals_) {
    // A view's content is only a cache.
    if (cell->view == nullptr) now.emplace_back(cell, cell->content);
  }
  return now;
}

}  // namespace netgraft::torch
