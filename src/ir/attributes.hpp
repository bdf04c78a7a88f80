#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/rare_string.hpp"
#include "ir/tensor.hpp"

namespace netgraft {

/// An ONNX attribute that is only carried along: a type, a sparse tensor, a list of tensors.
struct OpaqueAttribute {
  std::string serialized;
  /// It stands for an attribute of the calling node, so the node's meaning isn't known.
  bool is_reference = false;
  bool operator==(const OpaqueAttribute&) const = default;
};

/// Bools and element types are stored as integers. Graphs are not attributes but a node's regions.
using AttributeValue = std::variant<int64_t, double, std::string, Tensor, Ints, Reals, Strings, OpaqueAttribute>;

struct Attribute {
  Attribute(std::string_view key, AttributeValue content) : name(key), value(std::move(content)) {}
  Attribute(std::string_view key, std::integral auto number) : name(key), value(static_cast<int64_t>(number)) {}
  Attribute(std::string_view key, DType dtype) : name(key), value(int64_t{std::to_underlying(dtype)}) {}

  std::string name;
  AttributeValue value;
  RareString extras;  ///< See Value::extras.
};

class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> items);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const AttributeValue* find(std::string_view name) const;

  /// Without a fallback these throw if the attribute is missing. They always throw if it has another type.
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name) const;
  double real(std::string_view name, double fallback) const;
  const std::string& text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  const Ints& ints(std::string_view name) const;
  Ints ints(std::string_view name, Ints fallback) const;
  Reals reals(std::string_view name) const;
  Strings strings(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  DType dtype(std::string_view name) const { return dtype_from_onnx(integer(name)); }
  DType dtype(std::string_view name, DType fallback) const { return has(name) ? dtype(name) : fallback; }

  void set(Attribute attribute);
  void erase(std::string_view name);
  bool has_references() const {
    for (const Attribute& item : items_) {
      const auto* opaque = std::get_if<OpaqueAttribute>(&item.value);
      if (opaque != nullptr && opaque->is_reference) return true;
    }
    return false;
  }

  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  bool empty() const { return items_.empty(); }
  /// In any order.
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Attribute> items_;
};

/// For people: long lists are cut, and a tensor shows its type.
std::string to_string(const AttributeValue& value);

}  // namespace netgraft
