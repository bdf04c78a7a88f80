// A model as text for people, in the layout of `polygraphy inspect model`.
#pragma once

#include <string>

#include "ir/model.hpp"

namespace netgraft {

struct ListingOptions {
  bool layers = false;
  /// Only with `layers`.
  bool attributes = false;
  bool weights = false;
};

/// A model without opsets is taken for a source graph.
std::string listing(const Model& model, const ListingOptions& options = {});

/// A tensor as the file states it.
struct StatedTensor {
  std::string name;
  /// Sizes that the file labels have that label for a name, so this is for showing only.
  Type type;
};
StatedTensor stated(const Value& value);
StatedTensor stated_output(const Graph& graph, size_t index);

/// Laid out as numpy prints it, with the middle of a large one left out.
std::string values_text(const Tensor& tensor);

}  // namespace netgraft
