// The values of a running PyTorch program. Each is known when converting, or stands for ONNX values.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft::torch {

enum class Kind : uint8_t {
  Unset,          ///< A variable before its first assignment.
  Uninitialized,  ///< TorchScript's filler for what a branch never uses.
  Failed,         ///< What couldn't be converted. That is an error only once it is needed; its text says why.
  None,
  Bool,
  Int,
  Float,
  Text,
  Tensor,
  Complex,    ///< Two real tensors as items, since ONNX has no complex arithmetic.
  Quantized,  ///< Its integers, scale, zero point and axis as items. quantized.hpp has the details.
  List,
  Tuple,
  Dict,
  Object,
  Global,    ///< A function or a class, by its qualified name.
  Optional,  ///< Its one item where `value` is true, and otherwise None.
};

struct Cell;
struct View;
struct Datum;
using Data = std::vector<Datum>;

struct Datum {
  Kind kind = Kind::Unset;
  int64_t integer = 0;
  double real = 0;
  /// For a number that is known only at run time: a scalar of type bool, int64 or float64.
  Value* value = nullptr;
  Cell* cell = nullptr;

  static Datum none() { return {Kind::None}; }
  static Datum of(bool truth) { return {Kind::Bool, truth ? 1 : 0}; }
  static Datum of(int64_t number) { return {Kind::Int, number}; }
  static Datum of(double number) { return {Kind::Float, 0, number}; }
  /// The number in a scalar of one of the three types.
  static Datum of(Value* scalar);

  bool is(Kind wanted) const { return kind == wanted; }
  bool is_number() const { return is(Kind::Bool) || is(Kind::Int) || is(Kind::Float); }
  bool is_known_number() const { return is_number() && value == nullptr; }
  bool is_sequence() const { return is(Kind::List) || is(Kind::Tuple); }
  /// Whether it is a list whose length is known only at run time.
  bool is_open_list() const;

  /// These throw unless it is of a fitting kind, and known.
  int64_t known_integer() const;
  double known_real() const;
  const std::string& text() const;
  const Data& items() const;
  /// Of a dict, an object or a named tuple. Null if there is none.
  const Datum* find(const Datum& key) const;
  const Datum* find(std::string_view name) const;

  /// Numbers and texts by content, and the rest by identity.
  bool operator==(const Datum& other) const;
};

/// For messages: "a list", "a tensor".
std::string_view format_as(Kind kind);
/// As Python's str() gives it, with "?" for what isn't known.
std::string to_string(const Datum& datum, int depth = 0);
DType dtype_of_number(Kind kind);

/// All that can change in a cell.
struct Content {
  Data items;
  /// One for each item, where items have names.
  Data keys;
  /// A tensor's elements, or the ONNX sequence of an open list.
  Value* value = nullptr;
  /// For a view, the value of its root that `value` was taken from.
  Value* seen = nullptr;
  /// Whether an open list's items are numbers.
  bool holds_numbers = false;
  /// Failed, once a write elsewhere may or may not have changed this cell.
  Datum doubt;
};

/// What is known of a tensor's strides, which decide whether reshape() and contiguous() copy.
enum class Layout : uint8_t { Unknown, Contiguous, NotContiguous };

/// Whatever has an identity: a tensor, a container, an object, or the variables of one call.
struct Cell {
  uint64_t birth = 0;
  Content content;
  /// A text's letters, a global's name, an object's class, or the reason of a failure.
  std::string text;
  /// Its place in the module tree, such as "layer1.0.conv1".
  std::string path;
  std::shared_ptr<const View> view;
  Layout layout = Layout::Unknown;
  bool has_views = false;
  /// Cells that may, for all we know, share memory with this one.
  std::vector<Cell*> aliases;
};

/// Owns the cells, counts steps, and can take back what a branch has changed.
class Heap {
 public:
  using Changes = std::vector<std::pair<Cell*, Content>>;

  Cell* make(Content content = {});
  Datum text(std::string letters, Kind kind = Kind::Text);
  Datum failed(std::string reason) { return text(std::move(reason), Kind::Failed); }
  Datum compound(Kind kind, Data items, Data keys = {});
  Datum list(Data items) { return compound(Kind::List, std::move(items)); }
  Datum tuple(Data items) { return compound(Kind::Tuple, std::move(items)); }

  /// The only way to change a cell.
  Content& edit(Cell* cell);
  /// An edit that the program asked for, so the cell's aliases can no longer be trusted.
  Content& mutate(Cell* cell, std::string_view by);
  void set_item(const Datum& container, const Datum& key, const Datum& item);
  static void relate(Cell* one, Cell* other);

  /// Cells that are made from now on have at least this birth.
  uint64_t mark() { return ++clock_; }
  /// Cells that are at least this young were made in the current trial.
  uint64_t trial_mark() const { return trial_ != nullptr ? trial_->mark_ : 0; }
  /// A call that makes tensors costs about as much time and memory as so many steps of the interpreter.
  static constexpr uint64_t kStepsPerTranslation = 240;
  /// Throws once the program has run for too long.
  void spend(uint64_t steps);
  /// For each call that is written in the file. So the limit is on what repeats, and not on a program's length.
  void allow_translation() { allowed_ += kStepsPerTranslation; }
  bool is_spent() const;

  /// While it lives, changes to cells from before `mark` are recorded. They are undone when it ends.
  class Trial {
   public:
    Trial(Heap& heap, uint64_t mark, const Changes& start = {});
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial();
    /// The changed cells as they are now.
    Changes changes() const;

   private:
    friend class Heap;
    Heap& heap_;
    Trial* outer_;
    uint64_t mark_;
    Changes originals_;
    std::unordered_set<const Cell*> recorded_;
  };

 private:
  std::deque<Cell> cells_;
  Trial* trial_ = nullptr;
  uint64_t clock_ = 0;
  uint64_t steps_ = 0;
  uint64_t allowed_ = 0;
};

}  // namespace netgraft::torch
