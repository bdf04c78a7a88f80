// Types, symbolic shapes and the content of shape tensors.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Adds what follows from the node's inputs, and from its regions as they stand, to what is known of its outputs.
/// Throws if the node can't be right.
void infer_node(Node& node, int opset);

/// Works everything out afresh from the graph's inputs. Stored types survive only where nothing can be inferred, as
/// after an unknown operator. `model` supplies the functions that nodes call.
void infer_graph(Graph& graph, int opset, const Model* model = nullptr);
void infer_model(Model& model);

/// Drops every stored shape but those of the graph's inputs, which is a must once those change.
void forget_shapes(Graph& graph);

/// Brings the declared types of outputs up to date. A declared name of a size outranks an inferred expression.
void publish_output_types(Graph& graph);

/// One step towards a type that holds in every iteration of a loop. Returns whether `assumed` had to give way.
/// `mark` is a Dim::mark() from before the first step, which tells the sizes that have given way already.
bool widen(Type& assumed, const Type& next, uint64_t mark);

/// What a Constant node holds, unless that is sparse.
std::optional<Tensor> content_of_constant(const Node& node);

}  // namespace netgraft
