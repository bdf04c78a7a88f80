#pragma once

#include "inspect/json.hpp"
#include "inspect/listing.hpp"

namespace netgraft {

/// The interface and the counts, and whatever else the options ask for.
Json model_json(const Model& model, const ListingOptions& options = {});

}  // namespace netgraft
