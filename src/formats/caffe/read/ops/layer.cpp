#include "formats/caffe/read/ops/layer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "builder/stand_ins.hpp"
#include "formats/caffe/read/weights.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

bool may_equal(Dim a, Dim b) { return !a.is_constant() || !b.is_constant() || a == b; }

/// Old files give every blob four axes, with ones in front. Some forks store a vector as [1, C, 1, 1].
std::optional<Ints> fitted_shape(Ints stored, const Shape& wanted) {
  if (wanted.size() == 1) std::erase(stored, 1);
  while (stored.size() > wanted.size() && stored.front() == 1) stored.erase(stored.begin());
  while (stored.size() < wanted.size()) stored.insert(stored.begin(), 1);
  return std::ranges::equal(to_shape(stored), wanted, may_equal) ? std::optional(stored) : std::nullopt;
}

template <typename T>
T only_value(const std::vector<T>& values, std::string_view name, std::optional<T> fallback) {
  require(values.size() <= 1, "'{}' is given {} times", name, values.size());
  require(!values.empty() || fallback, "it needs '{}'", name);
  return values.empty() ? *fallback : values[0];
}

}  // namespace

Layer::Layer(Context& context, size_t fewest_bottoms, size_t most_bottoms) : Builder(context), context_(context) {
  const Values& operands = context.inputs();
  const auto first_blob = operands.end() - context.int_attr(kBlobCount, 0);
  bottoms_.assign(operands.begin(), first_blob);
  blobs_.assign(first_blob, operands.end());
  require(bottoms_.size() >= fewest_bottoms, "it has {} bottoms, but needs {}", bottoms_.size(), fewest_bottoms);
  require(bottoms_.size() <= most_bottoms, "it has {} bottoms, but takes at most {}", bottoms_.size(), most_bottoms);
}

Value* Layer::image(size_t index) const {
  require(bottom(index)->rank() == 4, "its bottom has shape {}, but needs 4 axes", to_string(bottom(index)->shape()));
  return bottom(index);
}

Value* Layer::take_blob(const Shape& shape) {
  const size_t index = taken_++;
  Value* blob = index < blobs_.size() ? blobs_[index] : nullptr;
  std::string fault;
  if (blobs_.empty()) {
    fault = "it has no weights: " + context_.text_attr(kWhyNoWeights, "none were read");
  } else if (blob == nullptr) {
    fault = fmt::format("its weights lack blob {}, of shape {}", index, to_string(shape));
  } else if (const auto fitted = fitted_shape(*blob->type.fixed_shape(), shape)) {
    if (*fitted == blob->type.fixed_shape()) return blob;
    return blob->constant ? graph().add_constant(blob->constant->reshaped(*fitted), blob->name)
                          : reshape(blob, *fitted);
  } else {
    fault = fmt::format("blob {} of its weights has shape {}, but the prototxt and its input call for {}", index,
                        to_string(blob->shape()), to_string(shape));
  }
  require(context_.flag(kStandIns), "{}. For timing alone, --random-weights fills in stand-ins", fault);
  if (!blobs_.empty()) log::warning("{}: {}; it gets a stand-in", context_.source().describe(), fault);
  return stand_in(index, shape);
}

Value* Layer::stand_in(size_t index, const Shape& shape) {
  const auto sizes = to_ints(shape);
  require(sizes.has_value(), "its stand-in weights would have shape {}; fix the dimensions with --input-shapes",
          to_string(shape));
  const std::string name = blob_name(context_.source().name, index);
  return graph().add_constant(netgraft::stand_in(name, DType::Float32, *sizes), name);
}

void Layer::require_all_blobs_taken() const {
  require(taken_ >= blobs_.size() || context_.flag(kStandIns),
          "its weights have {} blobs, but the prototxt calls for {}", blobs_.size(), taken_);
}

const AttributeValue* Layer::read(std::string_view name) {
  context_.ignore(name);
  return context_.source().attributes.find(name);
}

void Layer::ignore_starting_with(std::string_view prefix) {
  for (const Attribute& attribute : context_.source().attributes) {
    if (attribute.name.starts_with(prefix)) ignore(attribute.name);
  }
}

Ints Layer::ints_param(std::string_view name) {
  const AttributeValue* value = read(name);
  if (value == nullptr) return {};
  const auto* one = std::get_if<int64_t>(value);
  require(one != nullptr || std::holds_alternative<Ints>(*value), "'{}' should be an integer, not {}", name,
          to_string(*value));
  const Ints values = one != nullptr ? Ints{*one} : std::get<Ints>(*value);
  for (const int64_t item : values) require(std::abs(item) <= INT32_MAX, "'{}' is out of range: {}", name, item);
  return values;
}

Reals Layer::reals_param(std::string_view name) {
  const AttributeValue* value = read(name);
  if (value == nullptr) return {};
  Reals values;
  if (const auto* one = std::get_if<int64_t>(value)) values = {static_cast<double>(*one)};
  if (const auto* one = std::get_if<double>(value)) values = {*one};
  if (const auto* list = std::get_if<Ints>(value)) values.assign(list->begin(), list->end());
  if (const auto* list = std::get_if<Reals>(value)) values = *list;
  require(!values.empty(), "'{}' should be a number, not {}", name, to_string(*value));
  for (double& item : values) item = static_cast<float>(item);
  return values;
}

int64_t Layer::int_param(std::string_view name, std::optional<int64_t> fallback) {
  return only_value(ints_param(name), name, fallback);
}

int64_t Layer::positive_param(std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = int_param(name, fallback);
  require(value > 0, "'{}' should be positive, not {}", name, value);
  return value;
}

double Layer::real_param(std::string_view name, std::optional<double> fallback) {
  return only_value(reals_param(name), name, fallback);
}

bool Layer::flag(std::string_view name, bool fallback) {
  return enum_param(name, {"f", "t"}, fallback ? "t" : "f") == "t";
}

std::string_view Layer::enum_param(std::string_view name, std::initializer_list<std::string_view> names,
                                   std::string_view fallback, int64_t first_number) {
  const AttributeValue* value = read(name);
  if (value == nullptr) return fallback;
  for (int64_t number = first_number; const std::string_view choice : names) {
    if (*value == AttributeValue(number++) || *value == AttributeValue(std::string(choice))) return choice;
  }
  fail("'{}' should be {}, not {}", name,
       *names.begin() == "f" ? "true or false" : fmt::format("one of {}", fmt::join(names.begin(), names.end(), ", ")),
       to_string(*value));
}

int64_t Layer::axis_param(std::string_view name, int64_t fallback) {
  return normalize_axis(int_param(name, fallback), bottom()->rank());
}

Ints Layer::spatial_param(std::string_view name, std::string_view stem, int64_t rank, std::optional<int64_t> fallback) {
  const std::string height = fmt::format("{}_h", stem);
  const std::string width = fmt::format("{}_w", stem);
  if (has(height) || has(width)) {
    require(!has(name), "it has both '{}' and '{}' or '{}'", name, height, width);
    require(rank == 2, "it has '{}', but {} spatial axes", height, rank);
    const auto half_stated = fallback == 0 ? fallback : std::nullopt;
    return {int_param(height, half_stated), int_param(width, half_stated)};
  }
  Ints values = ints_param(name);
  if (values.size() <= 1) values.assign(rank, only_value(values, name, fallback));
  require(std::ssize(values) == rank, "'{}' is given {} times for {} spatial axes", name, values.size(), rank);
  return values;
}

Value* Layer::affine(Value* x, double scale, double shift) {
  if (scale != 1) x = mul(x, real(scale));
  return shift != 0 ? add(x, real(shift)) : x;
}

Value* Layer::aligned(Value* x, const Value* whole, int64_t axis) {
  if (x->rank() == 0) return x;
  const auto broadcasts = [](Dim part, Dim size) { return part == 1 || may_equal(part, size); };
  require(axis + x->rank() <= whole->rank() &&
              std::ranges::equal(x->shape(), sizes_between(whole, axis, axis + x->rank()), broadcasts),
          "shape {} doesn't fit {} at axis {}", to_string(x->shape()), to_string(whole->shape()), axis);
  return unsqueeze(x, axis_range(x->rank(), whole->rank() - axis));
}

Value* Layer::as_matrix(Value* x, int64_t axis) {
  return x->rank() == 2 && axis == 1 ? x : op("Flatten", {x}, {{"axis", axis}});
}

Shape sizes_between(const Value* x, int64_t first, std::optional<int64_t> last) {
  const int64_t end = last.value_or(x->rank());
  require(first <= end && end <= x->rank(), "shape {} has no axes {} to {}", to_string(x->shape()), first, end - 1);
  return {x->shape().begin() + first, x->shape().begin() + end};
}

void require_same_shape(const Value* a, const Value* b) {
  require(!a->has_rank() || !b->has_rank() || std::ranges::equal(a->shape(), b->shape(), may_equal),
          "its bottoms have different shapes: {} and {}", a->type.to_string(), b->type.to_string());
}

}  // namespace netgraft::caffe
