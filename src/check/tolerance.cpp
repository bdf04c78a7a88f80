#include "check/tolerance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace netgraft {
namespace {

constexpr double kPolygraphyTolerance = 1e-5;

template <typename T>
T setting(const std::map<std::string, T>& settings, const std::string& output, const T& fallback) {
  const auto found = settings.find(settings.contains(output) ? output : "");
  return found != settings.end() ? found->second : fallback;
}

double summarised(Reals errors, const std::string& statistic, double quantile) {
  if (errors.empty()) return 0;
  if (statistic == "mean") return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
  if (statistic != "median" && statistic != "quantile") return std::ranges::max(errors);
  std::ranges::sort(errors);
  const double place = (statistic == "median" ? 0.5 : quantile) * static_cast<double>(errors.size() - 1);
  const double below = errors[static_cast<size_t>(place)];
  const double above = errors[static_cast<size_t>(std::ceil(place))];
  return below == above || std::isinf(above) ? above : std::lerp(below, above, place - std::floor(place));
}

/// Large values beside them would excuse any error in scores.
std::string objection_to_probabilities(const Tensor& a, const Tensor& b, double error, double limit) {
  const double allowed = std::max(0.25, 3 * limit);
  const double found = error > allowed ? largest_error_in_probabilities(a, b) : 0;
  return found > allowed ? fmt::format("its values between 0 and 1 differ by {:.2f}", found) : "";
}

}  // namespace

bool Tolerances::are_given_for(const std::string& output) const {
  return setting(absolute, output, -1.0) >= 0 || setting(relative, output, -1.0) >= 0;
}

std::string objection_to(const std::string& output, const Tensor& a, const Tensor& b, const Difference& difference,
                         const Tolerances& tolerances, double limit) {
  if (!difference.obstacle.empty()) return difference.obstacle;
  if (tolerances.rejects_non_finite && statistics_of(a).non_finite + statistics_of(b).non_finite > 0)
    return "it holds NaN or infinity";
  if (difference.largest == 0) return "";
  if (std::isinf(difference.largest))
    return fmt::format("element {} is NaN or infinite in only one of them", difference.worst_element);
  const std::string statistic = setting<std::string>(tolerances.statistics, output, "elemwise");
  const double quantile = setting(tolerances.quantiles, output, 0.99);
  const bool is_given = tolerances.are_given_for(output);
  const Reals errors = is_given || statistic != "elemwise" ? absolute_errors(a, b) : Reals{difference.largest};
  const std::string_view which =
      statistic == "elemwise" || statistic == "max" ? "largest" : std::string_view(statistic);
  if (!is_given) {
    const double error = summarised(errors, statistic, quantile);
    if (!is_float(a.dtype())) {
      const int64_t differing = a.count() - difference.decades[0];
      const bool are_few = limit > 0 && static_cast<double>(differing) <= limit * static_cast<double>(a.count());
      return error == 0 || are_few ? "" : fmt::format("{} of {} elements differ", differing, a.count());
    }
    if (error <= limit * difference.scale) return objection_to_probabilities(a, b, error, limit);
    return fmt::format("the {} error is {:.1e} of the scale, above {:.1e}", which, error / difference.scale, limit);
  }

  // As in Polygraphy, an error counts only if it is above both tolerances.
  const double absolute = setting(tolerances.absolute, output, kPolygraphyTolerance);
  const double relative = setting(tolerances.relative, output, kPolygraphyTolerance);
  Reals shares = b.reals();
  std::ranges::transform(errors, shares, shares.begin(),
                         [](double error, double x) { return error == 0 ? 0 : error / std::abs(x); });
  if (statistic == "elemwise") {
    int64_t count = 0;
    for (size_t i = 0; i < errors.size(); ++i) count += errors[i] > absolute && shares[i] > relative ? 1 : 0;
    return count == 0 ? ""
                      : fmt::format("{} of {} elements are beyond --atol {} and --rtol {}", count, a.count(), absolute,
                                    relative);
  }
  const double error = summarised(errors, statistic, quantile);
  const double share = summarised(shares, statistic, quantile);
  if (error <= absolute || share <= relative) return "";
  return fmt::format("the {} errors, {:.1e} and {:.1e} relative, are beyond --atol {} and --rtol {}", which, error,
                     share, absolute, relative);
}

}  // namespace netgraft
