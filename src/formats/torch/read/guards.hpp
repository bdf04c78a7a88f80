// What torch.export took for granted about the dimensions of the inputs: their ranges, how they derive from one
// another, and the guards that the code left where it branched on them.
#pragma once

#include "formats/torch/read/exported_graph.hpp"
#include "formats/torch/read/formula.hpp"
#include "formats/torch/read/module.hpp"

namespace netgraft::torch {

/// A dimension or an int as the file states it: a number, or a formula of symbols.
Formula stated_size(const Json& size);

class ArgumentPaths;

class Guards {
 public:
  /// Throws if the `arguments` break a condition. Those that are left for run time go to the machine.
  Guards(const Json& program, std::span<const Input> inputs, Machine& machine, const Data& arguments);
  /// Takes back the conditions that the operators before these results check anyway.
  void spare_tied_inputs(const Data& results);

 private:
  /// A dimension of an input, or an input that is a number.
  struct Place {
    /// As in "x.shape[1]". Conditions have it as a symbol.
    std::string name;
    Datum argument;
    /// A tensor as it is fed, before the program writes into it.
    Value* input = nullptr;
    int64_t axis = 0;
    Formula stated;
    std::optional<int64_t> example;

    bool is_number() const { return argument.is_number(); }
    /// What the input has there in this conversion.
    Dim label() const;
  };

  void add_place(std::string name, const Datum& argument, int64_t axis, const Json& size);
  const Place& place_named(const std::string& name) const;
  bool is_example() const;

  void enforce_relations();
  std::optional<Formula> solve(const Place& place, const std::string& symbol);
  void enforce_ranges();
  void enforce_guards();
  Formula in_terms_of_places(const Formula& source, const ArgumentPaths& paths) const;

  Datum size_at(const Place& place, bool distrusts_label);
  void enforce(const Formula& condition, bool distrusts_labels = false);
  [[noreturn]] void refuse(const Formula& condition) const;

  const Json& program_;
  Machine& machine_;
  std::vector<Place> places_;
  std::map<std::string, size_t> place_numbers_;
  std::map<std::pair<std::string, bool>, Datum> sizes_;
  std::set<std::string> enforced_;
  /// By their text, the conditions that say only that two places are equal.
  std::map<std::string, std::pair<const Place*, const Place*>> equalities_;
};

}  // namespace netgraft::torch
