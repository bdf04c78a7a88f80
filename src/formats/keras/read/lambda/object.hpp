// Python's values, as far as the code of a Lambda layer needs them. They are cheap to copy: a Heap owns their content.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.hpp"
#include "platform/error.hpp"

namespace netgraft::keras::python {

struct Code;
struct Function;
struct Iterator;
struct Object;
using Objects = std::vector<Object>;
using Keywords = std::map<std::string_view, Object>;

/// Of lists in lists, and of calls.
inline constexpr int kDeepestNesting = 32;

struct None {};
struct Ellipsis {};
/// What a variable holds before it is assigned.
struct Unbound {};

struct Sequence {
  /// JSON doesn't tell whether a Stored one was a list, a tuple or an array.
  enum class Kind : uint8_t { Tuple, List, Shape, Stored, Slice };
  Kind kind;
  Objects* items;
};

/// A module or a function of a library, by its dotted name.
struct Name {
  std::string_view path;
};

struct Method {
  const Object* self;
  std::string_view name;
};

/// A NumPy array, or a Python number that is known only at run time, such as a dynamic dimension. It is int64 or
/// float64, and takes the type of the tensor that it meets.
struct Array {
  Value* value;
};

/// A variable that an inner function shares.
struct Cell {
  Object* content;
};

/// A Value is a tensor, and Keywords are a dict. An element type is its name.
struct Object : std::variant<None, Ellipsis, Unbound, bool, int64_t, double, std::string_view, Sequence, Keywords*,
                             Name, Method, Array, Value*, Cell, const Code*, Function*, Iterator*> {
  using variant::variant;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(*this);
  }
  /// Throws unless it is a T.
  template <typename T>
  const T& as() const {
    if (!is<T>()) fail("{} stands where {} is needed", describe(), Object(T{}).describe());
    return std::get<T>(*this);
  }

  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  bool is_sequence(Sequence::Kind kind) const { return is<Sequence>() && as<Sequence>().kind == kind; }
  /// These throw for other values.
  int64_t integer() const;
  double real() const { return is<double>() ? as<double>() : static_cast<double>(integer()); }
  std::string_view text() const { return as<std::string_view>(); }
  Objects& items() const { return *as<Sequence>().items; }
  /// For messages: "a tensor".
  std::string describe() const;
};

struct Function {
  const Code* code;
  Objects defaults;
  Keywords keyword_defaults;
  std::vector<Object*> closure;
};

struct Iterator {
  /// Null until a generator has run.
  const Objects* items = nullptr;
  std::function<Objects()> generate;
  size_t next = 0;
};

/// Owns what objects point to, and bounds the time and memory that one function may take.
class Heap {
 public:
  /// Counts instructions that are run, and items that are made or visited. Throws at the limit.
  void spend(size_t steps);

  Object sequence(Sequence::Kind kind, Objects items);
  Object tuple(Objects items) { return sequence(Sequence::Kind::Tuple, std::move(items)); }
  Object list(Objects items) { return sequence(Sequence::Kind::List, std::move(items)); }
  std::string_view text(std::string content);
  Keywords* dict(Keywords entries = {});
  Object* variable(Object content) { return &variables_.emplace_back(content); }
  Function* function(const Code* code) { return &functions_.emplace_back(code); }
  Iterator* iterator(Iterator state) { return &iterators_.emplace_back(std::move(state)); }

 private:
  size_t steps_ = 0;
  std::deque<Objects> sequences_;
  std::deque<std::string> texts_;
  std::deque<Keywords> dicts_;
  std::deque<Object> variables_;
  std::deque<Function> functions_;
  std::deque<Iterator> iterators_;
};

}  // namespace netgraft::keras::python
