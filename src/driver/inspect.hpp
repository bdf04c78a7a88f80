#pragma once

#include "driver/job.hpp"
#include "driver/open.hpp"
#include "inspect/listing.hpp"

namespace netgraft {

struct InspectRequest {
  SourceRequest source;
  ListingOptions listing;
  bool infers = false;
  bool lists_unbounded = false;
  /// The target whose refusals are listed. It may be empty.
  std::string target;
  OptionValues target_options;
  /// A file for the page. It may be empty.
  Path report;
};

void add_options(OptionTable& table, InspectRequest& request);
Report inspect(const InspectRequest& request);

}  // namespace netgraft
