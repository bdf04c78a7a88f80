// Indexing in which each sample reads its own row, as transformers does with its mask.
#pragma once

#include "ir/model.hpp"

namespace netgraft::shape_repair {

/// Turns `x[arange(batch)[:, None], columns]` with constant indices into a Gather that doesn't state the batch. With a
/// batch of 1 it can't be told from `x[0]`, and stays.
void gather_from_own_rows(Model& model);

}  // namespace netgraft::shape_repair
