// Shapes of a model that is edited but not optimised, where what the file states must not get lost.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

/// The types of computed tensors at one moment. They are kept by name, so the graph may be edited meanwhile.
class StoredTypes {
 public:
  explicit StoredTypes(const Graph& graph);
  /// Adds them where the graph now knows less.
  void fill_gaps(Graph& graph) const;
  /// Makes them all that the graph knows again.
  void put_back(Graph& graph) const;

 private:
  std::unordered_map<std::string, Type> types_;
};

/// Adds to `type` what only `other` knows, unless the two contradict each other.
void fill_gaps(Type& type, const Type& other);

/// Infers the model and brings its outputs up to date. Stored types stay where they say more.
void infer_shapes(Model& model);
/// The same, but a failure is only a warning.
void try_to_infer_shapes(Model& model);
/// Drops every stored size but those of the inputs. The outputs keep their declared ranks, which ONNX insists on and
/// inference may not find again.
void forget_sizes(Graph& graph);
/// For after an edit that may have made stored types wrong.
void infer_shapes_afresh(Model& model);

/// Finds the types of tensors of the main graph by running the model.
using Probe = std::function<std::vector<Type>(const Model& model, const Strings& names)>;

}  // namespace netgraft
