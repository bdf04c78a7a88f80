// The steps of cutting that all kinds of source share.
#pragma once

#include <functional>

#include "frontend/frontend.hpp"
#include "frontend/user_operators.hpp"
#include "surgery/image_layout.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {

/// Applies --batch-size and --input-size. `layout_of` is asked about each input of rank 4.
void set_batch_and_image_size(Graph& graph, const InterfaceEdits& edits,
                              const std::function<std::optional<ImageLayout>(const Value&)>& layout_of);
/// Adds the names that go by position to the renames, and applies all.
void apply_renames(Graph& graph, InterfaceEdits& edits);
/// Names let the result say which of its outputs' dimensions follow which of its inputs'.
void name_dynamic_dimensions(Graph& graph);

UserOperators load_user_operators(const CustomOperators& operators);
Resizing resizing_of(std::vector<Type> stated, std::vector<Type> wanted, const InterfaceEdits& edits);
/// For a model that netgraft has translated.
void sign_as_producer(Model& model);

}  // namespace netgraft
