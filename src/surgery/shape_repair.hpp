// Changes the input sizes of a model of any format, whose constants may have been written for the old ones.
#pragma once

#include <functional>
#include <vector>

#include "ir/model.hpp"
#include "surgery/interface.hpp"

namespace netgraft {

std::vector<Type> input_types(const Graph& graph);
/// Changes nothing else.
void set_input_types(Graph& graph, const std::vector<Type>& types);

struct Resizing {
  /// The types of the inputs in the file, and those that they are to have.
  std::vector<Type> stated;
  std::vector<Type> wanted;
  /// Whether an exporter has worked out the program's arithmetic on sizes, so that any number may stem from one.
  /// Traces and lists of layers hold a size as a number only where their author made it one.
  bool is_specialised = true;
  /// Whether the framework itself runs the file at other sizes, so that a number which still fits is meant as it
  /// stands.
  bool runs_at_any_size = false;
  /// Whether the user has said that axis 0 counts samples.
  bool axis_0_is_batch = false;
  KeptConstants kept;

  /// Whether a size that the file states as a number changes.
  bool changes_fixed_sizes() const;
};

/// Translates the source for inputs of these types. The result has them as its first inputs.
using Lower = std::function<Model(const std::vector<Type>& inputs)>;

/// Both give an inferred model with the wanted inputs. Each constant that meets a changed size is found to be
/// independent of it, or is repaired. Otherwise they throw an Error that names the node.
Model lower_resized(const Lower& lower, const Resizing& resizing);
void resize_onnx(Model& model, const Resizing& resizing);

}  // namespace netgraft
