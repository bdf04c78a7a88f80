#include "workers/inputs/input_options.hpp"

#include <algorithm>
#include <cmath>

#include "platform/error.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

long double parse_bound(std::string_view text) {
  if (const auto number = parse_integer(trimmed(text))) return static_cast<long double>(*number);
  if (const auto number = parse_real(trimmed(text)); number && !std::isnan(*number)) return *number;
  throw UsageError(fmt::format("'{}' is not a number", text));
}

ValueRange parse_range(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) {
    const auto ends = split(text.substr(1, text.size() - 2), ',');
    if (ends.size() == 2) return {parse_bound(ends[0]), parse_bound(ends[1])};
  }
  throw UsageError(fmt::format("'{}' is not of the form [LOW,HIGH]", text));
}

void add_old_range_options(OptionTable& table, const std::string& kind, std::optional<ValueRange>& range,
                           ValueRange usual) {
  const std::string help = "Deprecated; use --val-range";
  table.option("--" + kind + "-min", "X", help,
               [&range, usual](Text text) { range = {parse_bound(text), range.value_or(usual).high}; });
  table.option("--" + kind + "-max", "X", help,
               [&range, usual](Text text) { range = {range.value_or(usual).low, parse_bound(text)}; });
}

/// A number, or a fraction such as 1/255.
double parse_factor(std::string_view text) {
  const auto parts = split(text, '/');
  const long double divisor = parts.size() == 2 ? parse_bound(parts[1]) : 1;
  const auto number = static_cast<double>(parse_bound(parts.size() == 2 ? parts[0] : text) / divisor);
  if (!std::isfinite(number)) throw UsageError(fmt::format("'{}' is not a finite number", text));
  return number;
}

/// Takes numbers with commas between them, in brackets or not.
void append_factors(std::string_view text, Reals& numbers) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  for (const std::string_view part : split(text, ',')) numbers.push_back(parse_factor(part));
}

void add_image_options(OptionTable& table, ImageOptions& options) {
  table.option("--image-scale", "X",
               "Pixels become (pixel * X - mean) / std: 1/255 for 0 to 1. A float input needs it for images",
               [&](Text text) {
                 options.scale = parse_factor(text);
                 if (options.scale == 0) throw UsageError("the scale can't be 0");
               });
  table.list("--image-mean", "X", "One for all channels, or one for each, in the input's order (default: 0)",
             [&](Text text) { append_factors(text, options.means); });
  table.list("--image-std", "X", "The same for the standard deviation (default: 1)", [&](Text text) {
    append_factors(text, options.deviations);
    if (std::ranges::contains(options.deviations, 0.0)) throw UsageError("a deviation can't be 0");
  });
  table.option("--image-channels", "rgb|bgr", "The order in which the input has them (default: rgb)",
               [&](Text text) { options.is_bgr = text == "bgr"; });
  table.option("--image-layout", "nchw|nhwc", "Where the input has them, if the model doesn't show it", [&](Text text) {
    const bool is_first = text == "nchw";
    options.layout = is_first ? ImageLayout::ChannelsFirst : ImageLayout::ChannelsLast;
  });
}

}  // namespace

void add_input_options(OptionTable& table, InputOptions& options) {
  const auto require_one_source = [&options] {
    if (!options.files.empty() && !options.script.empty()) {
      throw UsageError("--load-inputs and --data-loader-script exclude each other");
    }
  };
  table.group("Input data");
  table.option("--seed", "N", "For generated inputs (default: 1)",
               [&](Text text) { options.seed = parse_number(text, 0, UINT32_MAX); });
  table.list("--val-range", "[NAME:][LOW,HIGH]", "The range of generated values (default: [0,1])", [&](Text text) {
    const auto [name, range] = split_name(text);
    options.ranges[name] = parse_range(range);
  });
  add_old_range_options(table, "int", options.integer_range, {1, 25});
  add_old_range_options(table, "float", options.float_range, {-1, 1});
  table.option("--iterations,--iters", "N", "How many sets of inputs to generate (default: 1)",
               [&](Text text) { options.iterations = parse_number(text, 1, INT32_MAX); });
  table
      .list("--load-inputs,--load-input-data", "FILE",
            "Use the inputs in Polygraphy's JSON, in .npy, .npz, JPEG or PNG files, or in a folder of those",
            [&options, require_one_source](Text text) {
              options.files.emplace_back(text);
              require_one_source();
            })
      .role = Option::Role::Samples;
  add_image_options(table, options.images);
  table.option("--data-loader-script", "FILE[:FUNCTION]",
               "Use the inputs that a Python function yields (default: load_data)",
               [&options, require_one_source](Text text) {
                 const auto [file, function] = split_name(text);
                 options.script = file.empty() ? text : file;
                 if (!file.empty()) options.script_function = function;
                 require_one_source();
               });
  table.option("--python", "PATH", "The Python for scripts and frameworks; may be repeated (default: python3)",
               append_to(options.pythons));
  table.option("--data-loader-func-name", "NAME", "Deprecated; use --data-loader-script",
               store_in(options.script_function));
  table.option("--data-loader-backend-module", "numpy|torch", "Accepted; the values are always numpy's", [](Text) {});
}

}  // namespace netgraft
