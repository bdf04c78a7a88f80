#include "workers/inputs/inputs.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "onnx/extras.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "workers/inputs/numpy_random.hpp"
#include "workers/inputs/stored_inputs.hpp"
#include "workers/inputs/table_indices.hpp"

namespace netgraft {
namespace {

bool fits(const Ints& sizes, const Value& input) {
  const auto allows = [](Dim size, int64_t given) { return !size.is_constant() || size == given; };
  return !input.has_rank() || std::ranges::equal(input.shape(), sizes, allows);
}

/// The name itself, or a pattern with the shell's wildcards.
bool matches(const std::string& name, const std::string& pattern) {
  return goes_by(name, pattern) || fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

bool describes(const TensorSpec& spec, size_t position, const Value& input, size_t input_position) {
  return spec.name.empty() ? position == input_position : matches(input.name, spec.name);
}

ValueRange range_for(const Value& input, const InputOptions& options) {
  if (is_integer(input.dtype()) && options.integer_range) return *options.integer_range;
  if (is_float(input.dtype()) && options.float_range) return *options.float_range;
  const auto found = options.ranges.find(options.ranges.contains(input.name) ? input.name : "");
  return found != options.ranges.end() ? found->second : ValueRange();
}

/// No more than the input's type can count.
std::optional<int64_t> rows_to_span(const Value& input, const InputOptions& options) {
  const DType dtype = input.dtype();
  const bool has_range = options.ranges.contains(input.name) || options.ranges.contains("") ||
                         (is_integer(dtype) && options.integer_range);
  const auto rows = options.spans_tables && !has_range && dtype != DType::Bool ? rows_indexed_by(input) : std::nullopt;
  if (!rows) return std::nullopt;
  int bits = is_float(dtype) ? 24 : bit_width(dtype) - 1;
  if (is_unsigned(dtype)) ++bits;
  if (dtype == DType::Float16 || dtype == DType::BFloat16) bits = 8;
  return std::min(*rows, int64_t{1} << std::min(bits, 62));
}

Tensor random_integers(DType dtype, const Ints& shape, ValueRange range, NumpyRandom& random) {
  const bool is_bool = dtype == DType::Bool;
  const auto whole = [&](long double end) { return is_bool ? static_cast<long double>(end != 0) : std::trunc(end); };
  const long double low = whole(range.low);
  const long double high = whole(range.high);
  const int width = is_bool ? 1 : bit_width(dtype);
  const bool is_signed = !is_bool && !is_unsigned(dtype);
  const long double limit = std::ldexp(1.0L, is_signed ? width - 1 : width);
  require(low <= high && high < limit && low >= (is_signed ? -limit : 0), "the range [{},{}] doesn't suit {}",
          range.low, range.high, dtype);
  const uint64_t first = low < 0 ? static_cast<uint64_t>(static_cast<int64_t>(low)) : static_cast<uint64_t>(low);
  return Tensor::of_ints(dtype, shape,
                         random.integers(element_count(shape), first, static_cast<uint64_t>(high - low), width));
}

Tensor generate(const Value& input, const std::optional<Shape>& wanted, const InputOptions& options,
                NumpyRandom& random) {
  const DType dtype = input.dtype();
  require(input.type.is_tensor() && is_arithmetic(dtype), "no data can be generated for {}; use --load-inputs",
          input.type.to_string());
  const auto given = wanted ? to_ints(*wanted) : std::nullopt;
  require(!wanted || given, "data needs a shape of numbers, not {}", to_string(wanted.value_or(Shape())));
  if (given && is_integer(dtype) && input.type.fixed_shape() == Ints{std::ssize(*given)}) {
    log::info("Taking '{}' for a shape tensor that holds {}", input.name, *given);
    return Tensor::of_ints(dtype, {std::ssize(*given)}, *given);
  }
  require(given || input.has_rank(), "its rank is unknown, so give its shape");
  Ints shape = given.value_or(Ints());
  if (!given) {
    for (const Dim size : input.shape()) shape.push_back(size.constant().value_or(1));
    if (!input.type.fixed_shape())
      log::warning("Input '{}' has dynamic dimensions; its data gets shape {}, unless --input-shapes gives one",
                   input.name, shape);
  }
  require(fits(shape, input), "shape {} doesn't fit {}", shape, input.type.to_string());
  if (const auto rows = rows_to_span(input, options)) {
    const Tensor ids = random_integers(DType::Int64, shape, {0, static_cast<long double>(*rows - 1)}, random);
    return converted(ids, dtype);
  }
  const ValueRange range = range_for(input, options);
  if (!is_float(dtype)) return random_integers(dtype, shape, range, random);
  return Tensor::of_reals(
      dtype, shape,
      random.reals(element_count(shape), static_cast<double>(range.low), static_cast<double>(range.high)));
}

void require_known_names(const Values& inputs, const InputOptions& options) {
  const Strings names = names_of(inputs);
  const auto require_input = [&](const std::string& name, bool is_pattern) {
    const auto is_meant = [&](const std::string& input) { return is_pattern ? matches(input, name) : input == name; };
    require(name.empty() || std::ranges::any_of(names, is_meant), "there is no input '{}'; the nearest names are {}",
            name, quoted_list(nearest_names(name, names)));
  };
  for (const TensorSpec& spec : options.shapes) require_input(spec.name, true);
  for (const auto& [name, range] : options.ranges) require_input(name, false);
}

Tensor fitted(Tensor tensor, const Value& input) {
  require(fits(tensor.shape(), input), "the stored shape {} doesn't fit {}", tensor.shape(), input.type.to_string());
  if (tensor.dtype() == input.dtype()) return tensor;
  require(is_arithmetic(tensor.dtype()) && is_arithmetic(input.dtype()), "the stored data is {}, not {}",
          tensor.dtype(), input.dtype());
  Tensor cast = converted(tensor, input.dtype());
  for (const auto& [before, after] : std::views::zip(tensor.reals(), cast.reals())) {
    const bool is_kept = is_float(input.dtype()) ? std::isfinite(after) == std::isfinite(before) : after == before;
    require(is_kept, "the stored data is {} and holds {}, which {} can't; save it in the input's type", tensor.dtype(),
            before, input.dtype());
  }
  log::warning("The stored data for '{}' is cast from {} to {}", input.name, tensor.dtype(), input.dtype());
  return cast;
}

/// The size of `names` if none is the input's.
size_t find_name(const Strings& names, const std::string& input, const Strings& all_inputs) {
  const auto exact = std::ranges::find(names, input);
  if (exact != names.end()) return exact - names.begin();
  const auto is_alike = [&](const std::string& name) {
    return lowercase(without_port(name)) == lowercase(without_port(input)) && !std::ranges::contains(all_inputs, name);
  };
  require(std::ranges::count_if(names, is_alike) <= 1, "several of {} may be the data for the input '{}'",
          quoted_list(names), input);
  return std::ranges::find_if(names, is_alike) - names.begin();
}

}  // namespace

bool InputOptions::is_chosen() const {
  const InputOptions usual;
  return !is_generated() || seed != usual.seed || iterations != usual.iterations || !shapes.empty() ||
         !ranges.empty() || integer_range || float_range || images != usual.images;
}

bool InputOptions::has_range_for(const Value& input) const {
  return ranges.contains(input.name) || ranges.contains("") || (is_integer(input.dtype()) && integer_range) ||
         (is_float(input.dtype()) && float_range);
}

std::optional<Shape> shape_given_for(const Value& input, size_t position, const InputOptions& options) {
  std::optional<Shape> shape;
  for (size_t i = 0; i < options.shapes.size(); ++i) {
    if (describes(options.shapes[i], i, input, position)) shape = options.shapes[i].shape;
  }
  return shape;
}

Strings names_in(const NamedTensors& tensors) { return tensors | std::views::keys | std::ranges::to<Strings>(); }

NamedTensors feeds_from(const NamedTensors& stored, const Graph& graph) {
  const Strings names = names_in(stored);
  const Strings wanted = names_of(graph.inputs());
  NamedTensors feeds;
  size_t position = 0;
  for (const Value* input : graph.inputs()) {
    size_t index = find_name(names, input->name, wanted);
    if (index == names.size() && has_initializer(*input)) continue;
    if (index == names.size()) {
      const auto takes_it = [&](const std::string& other) { return find_name(names, other, wanted) == position; };
      require(position < names.size() && std::ranges::none_of(wanted, takes_it),
              "there is no data for the input '{}', only for {}", input->name, quoted_list(names));
      index = position;
      log::warning("Input '{}' takes the data stored in its position, as '{}'", input->name, names[index]);
    }
    if (!has_initializer(*input)) ++position;
    feeds.emplace_back(input->name, in_context([&] { return fmt::format("input '{}'", input->name); },
                                               [&] { return fitted(stored[index].second, *input); }));
  }
  return feeds;
}

InputSets::InputSets(const Graph& graph, const InputOptions& options, size_t most)
    : graph_(graph), options_(options), count_(std::min(options.iterations, most)) {
  if (options.is_generated()) {
    require(options.images == ImageOptions(), "the --image flags go with --load-inputs");
    require_known_names(required_inputs(graph), options);
    return;
  }
  stored_ = sets_in(options, required_inputs(graph));
  for (const NamedTensors& set : options.sets) stored_.emplace_back([set] { return set; });
  if (!options.script.empty())
    run_script(options, most, [&](NamedTensors set) { stored_.emplace_back([set = std::move(set)] { return set; }); });
  if (stored_.empty()) fail("{} gives no inputs", options.files.at(0).string());
  count_ = std::min(stored_.size(), most);
}

void for_each_input_set(const Graph& graph, const InputOptions& options,
                        const std::function<void(const NamedTensors&, size_t total)>& take) {
  if (!options.script.empty())
    return run_script(options, SIZE_MAX, [&](const NamedTensors& set) { take(feeds_from(set, graph), 0); });
  const InputSets sets(graph, options);
  for (size_t i = 0; i < sets.size(); ++i) take(sets[i], sets.size());
}

NamedTensors InputSets::operator[](size_t iteration) const {
  if (!stored_.empty()) return feeds_from(stored_.at(iteration)(), graph_);
  NumpyRandom random(options_.seed + static_cast<uint32_t>(iteration));
  NamedTensors feeds;
  for (const Value* input : required_inputs(graph_)) {
    const std::optional<Shape> shape = shape_given_for(*input, feeds.size(), options_);
    feeds.emplace_back(input->name, in_context([&] { return fmt::format("input '{}'", input->name); },
                                               [&] { return generate(*input, shape, options_, random); }));
  }
  return feeds;
}

}  // namespace netgraft
