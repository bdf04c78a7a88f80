// Where two runs of the program meet: after a branch, at the top of a loop, and between two calls of a module.
// What they agree on stays known, and the rest travels as ONNX values.
#pragma once

#include "formats/torch/read/machine.hpp"

namespace netgraft::torch {

/// What is true of a datum in all the runs that were seen.
struct Form {
  /// Its kind holds throughout. The rest of it does if `is_fixed`.
  Datum datum;
  bool is_fixed = false;
  /// Of a tensor, or of the items of an open list.
  Type type;
  bool is_open = false;
  bool holds_numbers = false;
  std::vector<Form> items;
  Data keys;
  /// The cells that it may be the same as.
  std::vector<Cell*> sources;
};

/// The cells that differ between runs.
class Join {
 public:
  /// Makes the ONNX value for a part that differs. `path` names it.
  using Supply = std::function<Value*(const std::string& path, const Type& type)>;

  explicit Join(Machine& machine);
  /// For the trials of the runs.
  uint64_t mark() const { return mark_; }

  /// Takes in the changes of a run, and, for cells that are new to it, what `others` leave in them. Call it outside
  /// the trials. Returns whether anything had to give way.
  bool include(const Heap::Changes& run, const Heap::Changes& others = {});
  /// The parts that differ, as the cells hold them now.
  Values pack();
  /// Puts values in the place of those parts, in the same order.
  void unpack(const Supply& supply);
  void unpack(const Values& values);

 private:
  Form describe(const Datum& datum, int depth = 0);
  Form describe_content(Cell* cell, int depth = 0);
  bool widen(Form& form, const Form& other);
  bool widen_items(Form& form, const Form& other);
  bool widen_type(Type& type, const Type& other) const;
  bool open(Form& list);
  bool give_up(Form& form, const std::string& reason);
  void pack(const Form& form, const Datum& datum, Values& into);
  void pack_content(const Form& form, const Content* content, Values& into);
  Datum unpacked(const Form& form, const std::string& path, const Supply& supply);
  Content unpacked_content(const Form& form, const std::string& path, const Supply& supply);

  Machine& machine_;
  Graph& outside_;
  uint64_t mark_;
  uint64_t size_mark_;
  std::vector<std::pair<Cell*, Form>> cells_;
};

}  // namespace netgraft::torch
