// Normalisations, Gemm, Dropout and the recurrent layers.
#include <algorithm>
#include <array>

#include "builder/statistics.hpp"
#include "onnx/schema.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

double epsilon_of(const Node& node) { return node.attributes.real("epsilon", 1e-5); }

/// The input in the type of the statistics, but never in less precision than it has.
Value* stashed_input(Builder& b, const Node& node) {
  Value* x = node.required_input(0);
  const DType stash = node.attributes.dtype("stash_type", DType::Float32);
  return casts_losslessly(known_dtype(x), stash) ? b.cast(x, stash) : x;
}

Ints trailing_axes(const Node& node) {
  const int64_t axis = node.attributes.integer("axis", -1);
  return axis < 0 ? axis_range(axis, 0) : axis_range(axis, node.required_input(0)->rank());
}

struct Standardized {
  Value* y;
  Value* mean;
  Value* variance;
  Value* deviation;
};

/// Spelled as PyTorch exports it, which runtimes recognise.
Standardized standardize(Builder& b, Value* x, const Ints& axes, double epsilon) {
  Value* mean = b.reduce("ReduceMean", x, axes, true);
  Value* centred = b.sub(x, mean);
  Value* variance = mean_square(b, centred, axes);
  Value* divisor = deviation(b, variance, epsilon);
  return {b.div(centred, divisor), mean, variance, divisor};
}

/// `bias` may be null. Neither operand is larger than `x`.
Value* scaled_and_shifted(Builder& b, Value* x, Value* scale, Value* bias) {
  const auto is_all = [](const Value* value, double wanted) {
    return value->constant && value->constant->uniform_value() == wanted;
  };
  Value* y = is_all(scale, 1) ? x : b.mul(x, scale);
  return bias == nullptr || is_all(bias, 0) ? y : b.add(y, bias);
}

void layer_normalization(Node& node, Crossing& b) {
  const Standardized parts = standardize(b, stashed_input(b, node), trailing_axes(node), epsilon_of(node));
  const DType stash = node.attributes.dtype("stash_type", DType::Float32);
  b.replace({scaled_and_shifted(b, b.cast(parts.y, node.input(0)->dtype()), node.required_input(1), node.input(2)),
             is_wanted(node, 1) ? b.cast(parts.mean, stash) : nullptr,
             is_wanted(node, 2) ? b.cast(b.op("Reciprocal", {parts.deviation}), stash) : nullptr});
}

void rms_normalization(Node& node, Crossing& b) {
  Value* x = stashed_input(b, node);
  Value* scale = node.required_input(1);
  Value* y = rms_normalized(b, x, trailing_axes(node), epsilon_of(node));
  b.replace(scaled_and_shifted(b, b.cast(y, known_dtype(scale)), scale, nullptr));
}

/// Each group is one channel of an InstanceNormalization.
Value* standardize_groups(Builder& b, const Node& node) {
  Value* x = stashed_input(b, node);
  const int64_t groups = node.attributes.integer("num_groups");
  Value* grouped = b.reshape(x, Ints{0, groups, -1});
  const auto filled = [&](double value) { return b.fill(b.ints({groups}), number(b, x, value)); };
  Value* y = x->dtype() == DType::Float64
                 ? standardize(b, grouped, {2}, epsilon_of(node)).y
                 : b.op("InstanceNormalization", {grouped, filled(1), filled(0)}, {{"epsilon", epsilon_of(node)}});
  return b.cast(b.op("Reshape", {y, b.shape_of(x)}), node.input(0)->dtype());
}

void group_normalization(Node& node, Crossing& b) {
  Value* y = standardize_groups(b, node);
  Value* scale = aligned(b, node.required_input(1), 1, node.input(0)->rank());
  b.replace(scaled_and_shifted(b, y, scale, aligned(b, node.required_input(2), 1, node.input(0)->rank())));
}

/// The withdrawn definition of opset 18 had one scale and bias for each group.
void group_parameters_to_channels(Node& node, Crossing& b) {
  Value* channels = size_of(b, node.required_input(0), 1);
  Value* group_size = b.div(channels, b.integer(node.attributes.integer("num_groups")));
  Value* groups = b.div(positions(b, channels), group_size);
  for (const size_t index : {1, 2}) node.set_input(index, take(b, node.required_input(index), groups));
}

void withdrawn_group_normalization(Node& node, Crossing& b) {
  group_parameters_to_channels(node, b);
  group_normalization(node, b);
}

void batch_norm_in_one_type(Node& node, Crossing& b) {
  Values inputs = node.inputs();
  const auto has_type = [&](DType dtype) { return std::ranges::count(inputs, dtype, &Value::dtype); };
  if (has_type(node.required_input(0)->dtype()) == std::ssize(inputs)) return;
  const DType common = has_type(DType::Float64) > 0 ? DType::Float64 : DType::Float32;
  for (Value*& input : inputs) input = b.cast(input, common);
  Values results = b.again(inputs, node.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = is_wanted(node, i) ? b.cast(results[i], known_dtype(node.required_input(i == 0 ? 0 : 3))) : nullptr;
  }
  b.replace(results);
}

void batch_norm_without_training(Node& node, Crossing& b) {
  const bool training = node.attributes.flag("training_mode");
  node.attributes.erase("training_mode");
  if (!training) return;
  Value* x = b.cast(node.required_input(0), working_dtype(node.input(0)));
  Ints axes = axis_range(0, x->rank());
  std::erase(axes, 1);
  const Standardized parts = standardize(b, x, axes, epsilon_of(node));
  const double momentum = node.attributes.real("momentum", 0.9);
  const auto running = [&](size_t index, Value* current) {
    Value* stored = node.required_input(index);
    Value* kept = b.mul(stored, number(b, stored, momentum));
    Value* flat = b.cast(b.reshape(current, Ints{-1}), stored->dtype());
    return b.add(kept, b.mul(flat, number(b, stored, 1 - momentum)));
  };
  Value* scale = aligned(b, node.required_input(1), 1, x->rank());
  Value* bias = aligned(b, node.required_input(2), 1, x->rank());
  b.replace({scaled_and_shifted(b, b.cast(parts.y, node.input(0)->dtype()), scale, bias), running(3, parts.mean),
             running(4, parts.variance)});
}

/// Further outputs used to select training, with statistics whose meaning was never pinned down.
void batch_norm_for_inference(Node& node, Crossing& /*b*/) {
  while (node.output_count() > 1) {
    require(node.output(node.output_count() - 1)->omitted, "its training outputs have no counterpart");
    node.erase_output(node.output_count() - 1);
  }
}

/// With `spatial` off, the parameters have the shape of one sample.
void batch_norm_without_spatial(Node& node, Crossing& b) {
  const bool spatial = node.attributes.flag("spatial", true);
  node.attributes.erase("spatial");
  if (spatial) return;
  batch_norm_for_inference(node, b);
  Values inputs{b.op("Flatten", {node.required_input(0)})};
  for (size_t i = 1; i < node.inputs().size(); ++i) inputs.push_back(b.reshape(node.required_input(i), Ints{-1}));
  Value* y = b.again(inputs, node.attributes)[0];
  b.replace(b.reshape(y, b.shape_of(node.input(0))));
}

/// Opset 7 dropped these switches, which said what the operands and outputs say too.
void without_switches(Node& node, Crossing& /*b*/) {
  require(!has_attribute(node.op, 6, "is_test") || node.attributes.flag("is_test"), "it has no training mode");
  for (const std::string_view name : {"broadcast", "is_test", "output_sequence"}) node.attributes.erase(name);
}

void gemm_with_bias(Node& node, Crossing& b) {
  if (node.input(2) != nullptr) return;
  node.set_input(2, b.reshape(number(b, node.required_input(0), 0), Ints{1}));
  node.attributes.erase("beta");
}

void dropout_for_inference(Node& node, Crossing& b) {
  require(node.input(2) == nullptr || constant_scalar(node.input(2)) == 0 ||
              (node.input(1) != nullptr && constant_scalar(node.input(1)) == 0),
          "it has no training mode");
  Value* x = node.required_input(0);
  b.replace({x, is_wanted(node, 1) ? b.fill(b.shape_of(x), b.scalar(DType::Bool, 1)) : nullptr});
}

void dropout_ratio_to_input(Node& node, Crossing& b) {
  if (node.attributes.has("ratio")) node.set_input(1, b.scalar(DType::Float32, node.attributes.real("ratio")));
  node.attributes.erase("ratio");
}

void dropout_without_mask(Node& node, Crossing& /*b*/) {
  require(!is_wanted(node, 1), "its mask has another type");
  if (node.output_count() > 1) node.erase_output(1);
}

void recurrent_time_major(Node& node, Crossing& b) {
  const bool batch_major = node.attributes.flag("layout");
  node.attributes.erase("layout");
  if (!batch_major) return;
  Values inputs = node.inputs();
  // The sequence and the initial states.
  for (const size_t index : {0, 5, 6}) {
    if (node.input(index) != nullptr) inputs[index] = b.transpose(inputs[index], {1, 0, 2});
  }
  Values results = b.again(inputs, node.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = is_wanted(node, i) ? b.transpose(results[i], i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2}) : nullptr;
  }
  b.replace(results);
}

void dft_axis_to_attribute(Node& node, Crossing& /*b*/) {
  const Ints axis = node.input(2) != nullptr ? constant_list(node, 2, "axis") : Ints{-2};
  require(axis.size() == 1, "its axis must be one number");
  node.attributes.set({"axis", front_axis(axis[0], node.required_input(0))});
  keep_inputs(node, node.input(1) != nullptr ? 2 : 1);
}

void dft_axis_to_input(Node& node, Crossing& b) {
  node.set_input(2, b.integer(node.attributes.integer("axis", 1)));
  node.attributes.erase("axis");
}

}  // namespace

std::span<const Step> layer_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {7, "BatchNormalization Dropout Gemm GRU LSTM RNN", nullptr, without_switches},
      {9, "BatchNormalization", same, batch_norm_without_spatial},
      {10, "Dropout", dropout_without_mask, dropout_without_mask},
      {11, "Gemm", gemm_with_bias},
      {12, "Dropout", dropout_for_inference, dropout_ratio_to_input},
      {14, "BatchNormalization", batch_norm_without_training, batch_norm_for_inference},
      {14, "GRU LSTM RNN", recurrent_time_major},
      {15, "BatchNormalization", batch_norm_in_one_type},
      // ONNX Runtime's optimiser writes it into older models, with the same meaning.
      {17, "LayerNormalization", layer_normalization},
      introduced(18, "GroupNormalization", withdrawn_group_normalization),
      {20, "DFT", dft_axis_to_attribute, dft_axis_to_input},
      {21, "GroupNormalization", group_normalization, group_parameters_to_channels},
      introduced(23, "RMSNormalization", rms_normalization),
  });
  return kSteps;
}

}  // namespace netgraft::opset
