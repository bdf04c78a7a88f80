#include "formats/huggingface/read/layers.hpp"

#include <fmt/format.h>

namespace netgraft::huggingface {

AttentionNames projections_in(const std::string& module, const std::string& norm) {
  return {module + ".q_proj", module + ".k_proj", module + ".v_proj", module + ".out_proj", norm};
}

Layer::Layer(Network& net, const Layers& layers, int64_t index)
    : net_(net), layers_(layers), prefix_(fmt::format("{}.{}.", layers.name, index)) {}

Value* Layer::residual(Value* x, const std::string& norm, const Step& block) const {
  const auto normalized = [&](Value* y) { return net_.layer_norm(y, module(norm), layers_.epsilon); };
  Value* sum = net_.b.add(x, block(layers_.normalizes_first ? normalized(x) : x));
  return layers_.normalizes_first ? sum : normalized(sum);
}

Value* Layer::heads_of(Value* x, const std::string& name, Bias bias) const {
  return into_heads(net_.b, net_.linear(x, module(name), width_of(x), bias), head_size_of(width_of(x), layers_.heads));
}

KeysAndValues Layer::memory_of(Value* x, const AttentionNames& names) const {
  return {heads_of(x, names.key, layers_.key_bias), heads_of(x, names.value, layers_.projection_bias)};
}

Value* Layer::attend_to(Value* x, KeysAndValues memory, const AttentionNames& names, Value* bias) const {
  Value* queries = heads_of(x, names.query, layers_.projection_bias);
  Value* mixed = attention(net_, module(names.query.substr(0, names.query.rfind('.'))), queries, memory, {bias});
  return net_.linear(mixed, module(names.output), width_of(x));
}

Value* Layer::expand_and_shrink(Value* x) const {
  Value* wide = layers_.activate(net_.linear(x, module(layers_.feed_forward.up), layers_.inner_width));
  return net_.linear(wide, module(layers_.feed_forward.down), width_of(x));
}

Value* Layer::self_attention(Value* x, Value* bias, Cache* cache) const {
  return residual(x, layers_.attention.norm, [&](Value* y) {
    const KeysAndValues fresh = memory_of(y, layers_.attention);
    return attend_to(y, cache != nullptr ? cache->extended(net_.b, fresh) : fresh, layers_.attention, bias);
  });
}

Value* Layer::feed_forward(Value* x) const {
  return residual(x, layers_.feed_forward.norm, [&](Value* y) { return expand_and_shrink(y); });
}

Value* encode(Network& net, const Layers& layers, Value* x, Value* bias) {
  for (int64_t index = 0; index < layers.count; ++index) {
    const Layer layer(net, layers, index);
    x = layer.feed_forward(layer.self_attention(x, bias));
  }
  return x;
}

}  // namespace netgraft::huggingface
