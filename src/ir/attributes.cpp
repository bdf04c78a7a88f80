#include "ir/attributes.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/type.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

template <typename T>
const T& required(const Attributes& attributes, std::string_view name) {
  const AttributeValue* value = attributes.find(name);
  if (value == nullptr) fail("attribute '{}' is missing", name);
  const T* typed = std::get_if<T>(value);
  if (typed == nullptr) fail("attribute '{}' has the wrong type: it is {}", name, to_string(*value));
  return *typed;
}

/// Some formats don't record the element type of an empty list, and readers store it as Ints.
template <typename List>
List required_list(const Attributes& attributes, std::string_view name) {
  const auto* ints = std::get_if<Ints>(attributes.find(name));
  return ints != nullptr && ints->empty() ? List() : required<List>(attributes, name);
}

struct Printer {
  std::string operator()(int64_t value) const { return fmt::format("{}", value); }
  std::string operator()(double value) const { return fmt::format("{}", static_cast<float>(value)); }
  std::string operator()(const std::string& value) const { return fmt::format("{:?}", value); }
  std::string operator()(const Tensor& value) const { return Type::of(value).to_string(); }
  std::string operator()(const OpaqueAttribute& value) const { return value.is_reference ? "(reference)" : "(opaque)"; }

  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    constexpr size_t kMostShown = 32;
    Strings items;
    for (size_t i = 0; i < std::min(values.size(), kMostShown); ++i) items.push_back((*this)(values[i]));
    if (values.size() > kMostShown) items.emplace_back("...");
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
};

}  // namespace

Attributes::Attributes(std::initializer_list<Attribute> items) : items_(items) {}

const AttributeValue* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  return found == items_.end() ? nullptr : &found->value;
}

int64_t Attributes::integer(std::string_view name) const { return required<int64_t>(*this, name); }
double Attributes::real(std::string_view name) const { return required<double>(*this, name); }
const std::string& Attributes::text(std::string_view name) const { return required<std::string>(*this, name); }
const Ints& Attributes::ints(std::string_view name) const { return required<Ints>(*this, name); }
Reals Attributes::reals(std::string_view name) const { return required_list<Reals>(*this, name); }
Strings Attributes::strings(std::string_view name) const { return required_list<Strings>(*this, name); }
const Tensor& Attributes::tensor(std::string_view name) const { return required<Tensor>(*this, name); }

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

double Attributes::real(std::string_view name, double fallback) const { return has(name) ? real(name) : fallback; }

std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : std::string(fallback);
}

Ints Attributes::ints(std::string_view name, Ints fallback) const {
  if (has(name)) return ints(name);
  return fallback;
}

void Attributes::set(Attribute attribute) {
  const auto found = std::ranges::find(items_, attribute.name, &Attribute::name);
  if (found == items_.end()) {
    items_.push_back(std::move(attribute));
  } else {
    *found = std::move(attribute);
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(items_, [&](const Attribute& item) { return item.name == name; });
}

bool Attributes::operator==(const Attributes& other) const {
  return items_.size() == other.items_.size() && std::ranges::all_of(items_, [&](const Attribute& item) {
           const AttributeValue* value = other.find(item.name);
           return value != nullptr && *value == item.value;
         });
}

std::string to_string(const AttributeValue& value) { return std::visit(Printer(), value); }

}  // namespace netgraft
