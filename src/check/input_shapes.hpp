// Chooses the shapes of a check's inputs, where the model leaves them dynamic.
#pragma once

#include <optional>
#include <vector>

#include "ir/model.hpp"
#include "surgery/interface.hpp"

namespace netgraft {

/// A dimension may be declared dynamic although the weights allow it only one value, as with the channels before a
/// convolution. This starts from the sizes that it is given, and corrects them one conflict at a time.
class InputShapes {
 public:
  /// `batch` is for a dimension that is an input's first, and `size` for the others.
  InputShapes(const Model& model, int64_t batch, int64_t size);

  /// By position, for the inputs that must be fed.
  std::vector<TensorSpec> specs() const;
  /// Changes sizes so that the first node that they don't suit takes them. False if there is none, or no way.
  bool resolve_conflict();

 private:
  /// Dimensions of one name have one size.
  struct Variable {
    Dim dimension;
    int64_t size;
    bool is_batch;
  };
  /// Two sizes that a node needs to be equal, and that aren't.
  struct Conflict {
    const Node* node;
    size_t demand;
    int64_t excess;
  };

  Shape shape_of(size_t input) const;
  /// Infers the graph up to the first conflict, or to `last`. False if a node can't be inferred.
  bool infer(const Node* last, std::optional<Conflict>& conflict);
  std::optional<int64_t> excess_with(const Conflict& conflict, const std::vector<size_t>& variables, int64_t size);
  bool solve(const Conflict& conflict, const std::vector<size_t>& variables);

  Model model_;
  Values inputs_;
  std::vector<std::optional<Shape>> declared_;
  std::vector<Variable> variables_;
  size_t resolved_ = 0;
};

}  // namespace netgraft
