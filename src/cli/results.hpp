// What goes to standard output.
#pragma once

#include <exception>
#include <string_view>

#include "driver/job.hpp"

namespace netgraft::cli {

/// With --json, standard output holds one JSON value and nothing else.
void add_json_option(OptionTable& table);

/// Thrown once a report that didn't pass is printed, to end with status 1.
class Mismatch : public std::exception {};

void print_report(const Report& report);
/// Logs the message, and with --json prints it too.
void print_failure(std::string_view message, const std::exception& cause);

}  // namespace netgraft::cli
