#include "formats/huggingface/read/network.hpp"

#include <numeric>

#include "analysis/kernels/kernels.hpp"
#include "builder/statistics.hpp"
#include "platform/error.hpp"

namespace netgraft::huggingface {
namespace {

Tensor slice_of(const Tensor& tensor, int64_t axis, int64_t start, int64_t length) {
  Ints shape = tensor.shape();
  const Ints strides = row_major_strides(shape);
  shape[axis] = length;
  return strided(tensor, shape, strides, start * strides[axis]);
}

Value* named(Value* y, const std::string& name) {
  y->name = name;
  return y;
}

}  // namespace

Network::Network(Config settings, Checkpoint checkpoint, Goal wanted, std::string wanted_part)
    : b(*model.graph, kLoweringOpset),
      config(std::move(settings)),
      weights(std::move(checkpoint)),
      goal(wanted),
      part(std::move(wanted_part)) {
  model.opsets.set("", kLoweringOpset);
}

Value* Network::input(const std::string& name, DType dtype, Shape shape) {
  return model.graph->add_input(name, {dtype, std::move(shape)});
}

Value* Network::token_input(const std::string& name) {
  return input(name, DType::Int64, {batch_size(), sequence_length()});
}

void Network::output(const std::string& name, Value* value) { model.graph->add_output(value, {.name = name}); }

void Network::refuse_task() const {
  fail("netgraft doesn't build the task {} for a model of the type '{}'; choose another with --task", goal.name(),
       config.text("model_type", ""));
}

void Network::enter(const std::string& name, std::string kind) {
  b.origin = std::make_shared<Origin>(name, std::move(kind));
}

Value* Network::constant(const std::string& name, const Tensor& content) {
  Value*& value = constants_[name];
  if (value == nullptr) value = model.graph->add_constant(converted(content, DType::Float32), name);
  return value;
}

Value* Network::weight(const std::string& name, const Ints& shape) {
  const Checkpoint::Entry& entry = weights.take(name, shape);
  return constant(entry.name, entry.tensor);
}

Value* Network::embedding(Value* ids, const std::string& name, int64_t rows, int64_t width) {
  enter(name, "Embedding");
  return named(b.gather(weight(name + ".weight", {rows, width}), ids), name);
}

Values Network::products(Value* x, const std::string& stem, const Ints& channels, Bias bias, int64_t channel_axis) {
  const std::string module = stem.substr(0, stem.size() - 1);
  enter(module, "Linear");
  const int64_t total = std::reduce(channels.begin(), channels.end());
  const auto& [stored, matrix] =
      weights.take(stem + "weight", channel_axis == 0 ? Ints{total, width_of(x)} : Ints{width_of(x), total});
  Values results;
  int64_t start = 0;
  for (const int64_t count : channels) {
    const std::string suffix = channels.size() > 1 ? fmt::format(".{}", results.size()) : "";
    const Tensor part = slice_of(matrix, channel_axis, start, count);
    // A table that is tied to this layer stays one constant.
    Value* factor = constants_.contains(stored)
                        ? b.transpose(constants_.at(stored), {1, 0})
                        : constant(stored + suffix + ".matrix", channel_axis == 0 ? transposed(part, {1, 0}) : part);
    Value* y = b.op("MatMul", {x, factor});
    if (bias == Bias::Yes) {
      const Checkpoint::Entry& offsets = weights.take(stem + "bias", {total});
      y = b.add(y, constant(offsets.name + suffix, slice_of(offsets.tensor, 0, start, count)));
    }
    results.push_back(named(y, module + suffix));
    start += count;
  }
  // The activation or the residual sum that follows is no part of this layer.
  b.origin = nullptr;
  return results;
}

Value* Network::linear(Value* x, const std::string& name, int64_t channels, Bias bias) {
  return products(x, name + ".", {channels}, bias, 0)[0];
}

Values Network::joined_linears(Value* x, const std::string& stem, const Ints& channels, Bias bias) {
  return products(x, stem, channels, bias, 0);
}

Values Network::transposed_linears(Value* x, const std::string& name, const Ints& channels) {
  return products(x, name + ".", channels, Bias::Yes, 1);
}

Value* Network::convolution(Value* x, const std::string& name, int64_t channels, const Ints& kernel,
                            Attributes attributes, Bias bias) {
  enter(name, "Conv");
  Ints shape{channels, x->dim(1).value() / attributes.integer("group", 1)};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  attributes.set({"kernel_shape", kernel});
  const Values operands{x, weight(name + ".weight", shape),
                        bias == Bias::Yes ? weight(name + ".bias", {channels}) : nullptr};
  return named(b.op("Conv", operands, std::move(attributes)), name);
}

Value* Network::layer_norm(Value* x, const std::string& name, double epsilon, Bias bias) {
  enter(name, "LayerNorm");
  const Values operands{x, weight(name + ".weight", {width_of(x)}),
                        bias == Bias::Yes ? weight(name + ".bias", {width_of(x)}) : nullptr};
  return named(b.op("LayerNormalization", operands, {{"axis", -1}, {"epsilon", epsilon}}), name);
}

Value* Network::rms_norm(Value* x, const std::string& name, double epsilon, double offset) {
  enter(name, "RMSNorm");
  Value* scale = weight(name + ".weight", {width_of(x)});
  if (offset != 0) scale = b.add(scale, b.real(offset));
  return named(b.mul(rms_normalized(b, x, {-1}, epsilon), scale), name);
}

int64_t count_in(const Config& config, std::string_view key, int64_t usual) {
  constexpr int64_t kMostRepeats = 4096;
  const int64_t count = config.size(key, usual);
  if (count > kMostRepeats) config.refuse(key, fmt::format("the limit is {}", kMostRepeats));
  return count;
}

int64_t label_count(const Config& config, int64_t usual) {
  const Config labels = config.section("id2label");
  for (const std::string& key : labels.keys()) labels.ignore({key});
  return labels.keys().empty() ? config.size("num_labels", usual) : std::ssize(labels.keys());
}

}  // namespace netgraft::huggingface
