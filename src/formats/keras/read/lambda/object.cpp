#include "formats/keras/read/lambda/object.hpp"

namespace netgraft::keras::python {
namespace {

constexpr size_t kMostSteps = 1'000'000;

}  // namespace

int64_t Object::integer() const {
  if (is<bool>()) return as<bool>() ? 1 : 0;
  require(!is<Array>(), "it needs a number that is known when converting; fix the dimensions with --input-shapes");
  return as<int64_t>();
}

std::string Object::describe() const {
  if (is<None>()) return "None";
  if (is<bool>()) return "a bool";
  if (is<int64_t>()) return "an integer";
  if (is<double>()) return "a float";
  if (is<std::string_view>()) return "a string";
  if (is<Sequence>()) return is_sequence(Sequence::Kind::Slice) ? "a slice" : "a list or tuple";
  if (is<Keywords*>()) return "a dict";
  if (is<Name>()) return fmt::format("'{}'", as<Name>().path);
  if (is<Method>()) return fmt::format("the attribute '{}'", as<Method>().name);
  if (is<Array>()) return "an array or a dynamic dimension";
  if (is<Value*>()) return "a tensor";
  if (is<Function*>()) return "a function";
  return is<Iterator*>() ? "an iterator" : "an object of the interpreter";
}

void Heap::spend(size_t steps) {
  require(steps <= kMostSteps - steps_, "its code takes more than {} steps", kMostSteps);
  steps_ += steps;
}

Object Heap::sequence(Sequence::Kind kind, Objects items) {
  spend(items.size());
  return Sequence{kind, &sequences_.emplace_back(std::move(items))};
}

std::string_view Heap::text(std::string content) {
  spend(content.size() / sizeof(Object));
  return texts_.emplace_back(std::move(content));
}

Keywords* Heap::dict(Keywords entries) {
  spend(entries.size());
  return &dicts_.emplace_back(std::move(entries));
}

}  // namespace netgraft::keras::python
