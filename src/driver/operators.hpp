#pragma once

#include "driver/job.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

struct OperatorsRequest {
  /// One of these names a format.
  std::string frontend;
  std::string target;
  /// A file for the list. It may be empty.
  Path output;
};

void add_options(OptionTable& table, OperatorsRequest& request);
Report list_operators(const OperatorsRequest& request);

}  // namespace netgraft
