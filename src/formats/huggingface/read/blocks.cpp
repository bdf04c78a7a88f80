#include "formats/huggingface/read/blocks.hpp"

#include <cfloat>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/attention.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft::huggingface {
namespace {

using Activation = Value* (*)(Builder&, Value*);

Value* exact_gelu(Builder& b, Value* x) { return b.op("Gelu", {x}); }
Value* tanh_gelu(Builder& b, Value* x) { return b.op("Gelu", {x}, {{"approximate", std::string("tanh")}}); }
Value* silu(Builder& b, Value* x) { return b.mul(x, b.op("Sigmoid", {x})); }

Value* squared_relu(Builder& b, Value* x) {
  Value* y = b.op("Relu", {x});
  return b.mul(y, y);
}

const std::map<std::string_view, Activation>& activations() {
  static const std::map<std::string_view, Activation> functions{
      {"gelu", exact_gelu},
      {"gelu_python", exact_gelu},
      {"gelu_10", [](Builder& b, Value* x) { return clipped(b, exact_gelu(b, x), -10, 10); }},
      {"gelu_accurate", tanh_gelu},
      {"gelu_fast", tanh_gelu},
      {"gelu_new", tanh_gelu},
      {"gelu_python_tanh", tanh_gelu},
      {"gelu_pytorch_tanh", tanh_gelu},
      {"hardswish", [](Builder& b, Value* x) { return b.op("HardSwish", {x}); }},
      {"leaky_relu", [](Builder& b, Value* x) { return b.op("LeakyRelu", {x}); }},
      {"linear", [](Builder& /*b*/, Value* x) { return x; }},
      {"mish", [](Builder& b, Value* x) { return b.op("Mish", {x}); }},
      {"quick_gelu", [](Builder& b, Value* x) { return b.mul(x, b.op("Sigmoid", {times(b, x, 1.702)})); }},
      {"relu", [](Builder& b, Value* x) { return b.op("Relu", {x}); }},
      {"relu2", squared_relu},
      {"relu6", [](Builder& b, Value* x) { return clipped(b, x, 0, 6); }},
      {"sigmoid", [](Builder& b, Value* x) { return b.op("Sigmoid", {x}); }},
      {"silu", silu},
      {"swish", silu},
      {"tanh", [](Builder& b, Value* x) { return b.op("Tanh", {x}); }},
  };
  return functions;
}

/// In float32 as transformers has it, since some distances lie on the very edge of a bucket.
int64_t bucket_of(int64_t distance, const Buckets& buckets) {
  const int64_t count = buckets.looks_ahead ? buckets.count / 2 : buckets.count;
  const int64_t side = buckets.looks_ahead && distance > 0 ? count : 0;
  const int64_t length = buckets.looks_ahead ? std::abs(distance) : std::max<int64_t>(-distance, 0);
  const int64_t exact = count / 2;
  if (length < exact) return side + length;
  const auto span =
      static_cast<float>(std::log(static_cast<double>(buckets.most_distance) / static_cast<double>(exact)));
  const float share = std::log(static_cast<float>(length) / static_cast<float>(exact)) / span;
  return side + std::min(exact + static_cast<int64_t>(share * static_cast<float>(count - exact)), count - 1);
}

}  // namespace

Step activation_named(Network& net, std::string_view name) {
  require(activations().contains(name), "the activation '{}' is not supported", name);
  return [&net, function = activations().at(name)](Value* x) { return function(net.b, x); };
}

Step activation(Network& net, const Config& config, std::string_view key, std::string_view usual) {
  const std::string name = config.text(key, usual);
  if (!activations().contains(name)) config.refuse(key, "that activation is not supported");
  return activation_named(net, name);
}

Value* soft_capped(Builder& b, Value* x, double limit) {
  return times(b, b.op("Tanh", {b.div(x, b.real(limit))}), limit);
}

Value* token_at(Builder& b, Value* tokens, int64_t place) { return b.gather(tokens, b.integer(place), 1); }

Value* tokens_at(Builder& b, Value* tokens, Value* places) {
  Value* starts = b.mul(positions(b, size_of(b, tokens, 0)), size_of(b, tokens, 1));
  return b.gather(merge_axes(b, tokens, 0, 2), b.add(starts, places));
}

Value* last_true(Builder& b, Value* marks) {
  Value* places = b.mul(b.cast(marks, DType::Int64), positions(b, size_of(b, marks, 1)));
  return b.reduce("ReduceMax", places, {1}, false);
}

Value* into_heads(Builder& b, Value* x, int64_t head_size, const Step& normalize) {
  Value* heads = b.reshape(x, Ints{0, 0, width_of(x) / head_size, head_size});
  return b.transpose(normalize ? normalize(heads) : heads, {0, 2, 1, 3});
}

int64_t head_size_of(int64_t width, int64_t heads) {
  require(width % heads == 0, "config.json has {} heads, which can't share a width of {}", heads, width);
  return width / heads;
}

Value* distances(Builder& b, Value* query_count, Value* key_count) {
  Value* queries = b.add(positions(b, query_count, 1), b.sub(key_count, query_count));
  return b.sub(positions(b, key_count), queries);
}

Value* mask_bias(Builder& b, const Visibility& visibility) {
  Values conditions;
  if (visibility.least_distance)
    conditions.push_back(b.op("GreaterOrEqual", {visibility.distances, b.integer(*visibility.least_distance)}));
  if (visibility.most_distance)
    conditions.push_back(b.op("LessOrEqual", {visibility.distances, b.integer(*visibility.most_distance)}));
  if (visibility.mask != nullptr) conditions.push_back(b.unsqueeze(b.cast(visibility.mask, DType::Bool), {1, 2}));
  if (conditions.empty()) return nullptr;
  Value* is_seen = conditions[0];
  for (Value* condition : conditions | std::views::drop(1)) is_seen = b.op("And", {is_seen, condition});
  // Not infinity, so that a row of padding gives numbers, and those of transformers.
  return b.where(with_rank(b, is_seen, 4), b.real(0), b.real(-FLT_MAX));
}

Value* bucket_bias(Network& net, const std::string& name, Value* distances, int64_t heads, const Buckets& buckets) {
  constexpr int64_t kLongestDistance = 1 << 16;
  require(buckets.count >= 4 && buckets.most_distance > buckets.count / 2 && buckets.most_distance <= kLongestDistance,
          "config.json has {} buckets for distances up to {}, which can't be", buckets.count, buckets.most_distance);
  Builder& b = net.b;
  const int64_t reach = buckets.most_distance;
  Ints rows;
  for (int64_t distance = -reach; distance <= reach; ++distance) rows.push_back(bucket_of(distance, buckets));
  Value* by_distance = b.transpose(net.embedding(b.ints(rows), name, buckets.count, heads), {1, 0});
  Value* places = b.add(b.clip(distances, b.integer(-reach), b.integer(reach)), b.integer(reach));
  return b.unsqueeze(b.gather(by_distance, places, 1), {0});
}

KeysAndValues Cache::extended(Builder& b, KeysAndValues fresh) {
  if (past.empty()) return present.emplace_back(fresh);
  const KeysAndValues& before = past.at(present.size());
  return present.emplace_back(
      KeysAndValues{b.concat({before.keys, fresh.keys}, 2), b.concat({before.values, fresh.values}, 2)});
}

Value* Cache::past_count(Builder& b) const { return past.empty() ? b.integer(0) : size_of(b, past[0].keys, 2); }

KeysAndValues cache_inputs(Network& net, const std::string& name, int64_t heads, Dim length, int64_t head_size) {
  const Shape shape{batch_size(), heads, length, head_size};
  return {net.input(name + ".key", DType::Float32, shape), net.input(name + ".value", DType::Float32, shape)};
}

Value* attention(Network& net, const std::string& name, Value* queries, KeysAndValues memory, const Scoring& scoring) {
  Builder& b = net.b;
  net.enter(name, "Attention");
  const AttentionInputs inputs{queries, memory.keys, memory.values, scoring.scale, true};
  const auto weigh = [&](Value* scores) {
    if (scoring.cap) scores = soft_capped(b, scores, *scoring.cap);
    return b.op("Softmax", {scoring.bias != nullptr ? b.add(scores, scoring.bias) : scores}, {{"axis", -1}});
  };
  Value* heads = attend(b, inputs, weigh).result;
  return b.reshape(b.transpose(heads, {0, 2, 1, 3}), Ints{0, 0, (heads->dim(1) * heads->dim(3)).value()});
}

}  // namespace netgraft::huggingface
