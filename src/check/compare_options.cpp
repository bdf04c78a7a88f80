#include "check/compare_options.hpp"

#include "platform/error.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

OptionHandler store_by_output(std::map<std::string, double>& numbers, double highest) {
  return [&numbers, highest](Text text) {
    const auto [name, digits] = split_name(text);
    const double number = parse_real(digits).value_or(-1);
    if (number >= 0 && number <= highest) return void(numbers[name] = number);
    throw UsageError(fmt::format("'{}' is not a number from 0 to {}", digits, highest));
  };
}

}  // namespace

void add_compare_options(OptionTable& table, CompareOptions& options) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  Tolerances& tolerances = options.tolerances;
  table.group("Comparing");
  table.list("--atol,--abs-tol", "[OUTPUT:]X",
             "Absolute tolerance (default: one that suits the precision and the scale)",
             store_by_output(tolerances.absolute, kAny));
  table.list("--rtol,--rel-tol", "[OUTPUT:]X", "Relative tolerance; an error must be above both to count",
             store_by_output(tolerances.relative, kAny));
  table.list("--check-error-stat", "[OUTPUT:]STAT", "Judge by elemwise (default), max, mean, median or quantile",
             [&](Text text) {
               const auto [name, statistic] = split_name(text);
               tolerances.statistics[name] = parse_choice(statistic, {"elemwise", "max", "mean", "median", "quantile"});
             });
  table.list("--error-quantile", "[OUTPUT:]Q", "For the quantile (default: 0.99)",
             store_by_output(tolerances.quantiles, 1));
  table.flag("--validate", "Fail on NaN and infinity in the outputs", tolerances.rejects_non_finite);
  table
      .option("--save-repro", "FOLDER", "On a mismatch, write the smallest model that shows it",
              store_in(options.repro))
      .role = Option::Role::Repro;
  table.option("--report", "FILE.html", "Write a page with the errors along the graph", store_in(options.report)).role =
      Option::Role::Output;
}

}  // namespace netgraft
