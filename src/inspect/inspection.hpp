// What `inspect` says of a model.
#pragma once

#include "frontend/lowering.hpp"
#include "inspect/json.hpp"
#include "inspect/listing.hpp"
#include "inspect/statistics.hpp"

namespace netgraft {

struct Inspection {
  /// The format's name, and what the heading calls it.
  std::string_view format;
  std::string_view title;
  Model model;
  std::optional<Work> work;
  std::vector<UnsupportedOperator> unsupported;
  /// Why the model could not be converted or inferred, if it couldn't.
  std::string problem;
  std::optional<Strings> unbounded;
};

/// Its size and its multiply-adds, as lines for the page.
Strings inspection_facts(const Inspection& inspection);
std::string inspection_text(const Inspection& inspection, const ListingOptions& options);
Json inspection_json(const Inspection& inspection, const ListingOptions& options);

}  // namespace netgraft
