#include "formats/huggingface/read/sentences.hpp"

#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/huggingface/read/blocks.hpp"
#include "formats/huggingface/read/folder.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

std::string class_name(const std::string& qualified) { return qualified.substr(qualified.rfind('.') + 1); }

Strings pooling_modes(const Config& config) {
  constexpr auto kKeys = std::to_array<std::pair<const char*, const char*>>({
      {"pooling_mode_cls_token", "cls"},
      {"pooling_mode_max_tokens", "max"},
      {"pooling_mode_mean_tokens", "mean"},
      {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
      {"pooling_mode_weightedmean_tokens", "weightedmean"},
      {"pooling_mode_lasttoken", "lasttoken"},
  });
  Strings modes;
  for (const auto& [key, mode] : kKeys) {
    if (config.flag(key, false)) modes.emplace_back(mode);
  }
  if (config.has("pooling_mode")) return config.texts("pooling_mode");
  return modes.empty() ? Strings{"mean"} : modes;
}

Value* pooled(Builder& b, Value* tokens, Value* mask, const std::string& mode) {
  Value* is_token = b.cast(mask, DType::Bool);
  // The first that is no padding.
  if (mode == "cls")
    return tokens_at(b, tokens, b.op("ArgMax", {b.cast(is_token, DType::Int32)}, {{"axis", 1}, {"keepdims", 0}}));
  if (mode == "max")
    return b.reduce("ReduceMax", b.where(b.unsqueeze(is_token, {2}), tokens, b.real(-1e9)), {1}, false);
  Value* weights = b.cast(b.unsqueeze(mask, {2}), DType::Float32);
  if (mode == "lasttoken") return tokens_at(b, b.mul(tokens, weights), last_true(b, is_token));
  require(mode == "mean" || mode == "mean_sqrt_len_tokens" || mode == "weightedmean",
          "the pooling '{}' is not supported", mode);
  if (mode == "weightedmean")
    weights = b.mul(weights, b.cast(b.add(positions(b, size_of(b, tokens, 1), 1), b.integer(1)), DType::Float32));
  Value* sum = b.reduce("ReduceSum", b.mul(tokens, weights), {1}, false);
  Value* count = b.op("Max", {b.reduce("ReduceSum", weights, {1}, false), b.real(1e-9)});
  return b.div(sum, mode == "mean_sqrt_len_tokens" ? b.op("Sqrt", {count}) : count);
}

void require_all_read(const Config& config, const Path& module) {
  config.ignore({"word_embedding_dimension", "embedding_dimension", "in_features"});
  for (const char* key : {"module_input_name", "module_output_name"}) config.expect_text(key, "sentence_embedding");
  const Strings keys = config.unread_keys();
  require(keys.empty(), "the config of {} has {}, which netgraft doesn't handle", module.string(), quoted_list(keys));
}

Value* pooling_module(Network& net, Value* tokens, const Path& folder, const Path& module) {
  const Config config = read_config(folder, module / "config.json");
  config.expect("include_prompt", true);
  const Values& inputs = net.model.graph->inputs();
  const auto mask = std::ranges::find(inputs, "attention_mask", &Value::name);
  if (mask == inputs.end()) net.refuse_task();
  Values parts;
  for (const std::string& mode : pooling_modes(config)) parts.push_back(pooled(net.b, tokens, *mask, mode));
  require_all_read(config, module);
  return net.b.concat(parts, 1);
}

Value* dense_module(Network& net, Value* x, const Path& folder, const Path& module) {
  const Config config = read_config(folder, module / "config.json");
  NamedTensors tensors = read_weights(folder / module);
  for (auto& [name, tensor] : tensors) name = fmt::format("{}.{}", module.string(), name);
  Checkpoint outer = std::exchange(net.weights, Checkpoint(tensors, {}));
  Value* y =
      net.linear(x, module.string() + ".linear", config.size("out_features", 0), bias_if(config.flag("bias", true)));
  require(net.weights.left_over().empty(), "there is no place for the weights {}",
          quoted_list(net.weights.left_over()));
  net.weights = std::move(outer);
  const std::string function = lowercase(class_name(config.text("activation_function", "Tanh")));
  require_all_read(config, module);
  return function == "identity" ? y : activation_named(net, function)(y);
}

}  // namespace

void add_sentence_modules(Network& net, const Path& folder) {
  require(exists(folder / "modules.json"),
          "there is no modules.json to say how sentences are pooled; --task feature-extraction gives the tokens");
  Builder& b = net.b;
  Value* tokens = net.model.graph->outputs().at(0);
  Value* x = nullptr;
  for (const Config& module : read_config(folder, "modules.json").items()) {
    const std::string type = module.text("type", "");
    const std::string kind = type.starts_with("sentence_transformers.") ? class_name(type) : "";
    const Path path = inner_folder(module.text("path", ""));
    net.enter(path.string(), kind);
    if (kind == "Pooling" && x == nullptr) {
      x = pooling_module(net, tokens, folder, path);
    } else if (kind == "Dense" && x != nullptr) {
      x = dense_module(net, x, folder, path);
    } else if (kind == "Normalize" && x != nullptr) {
      x = b.div(x, b.op("Max", {vector_norm(b, x, 2, {1}, true), b.real(1e-12)}));
    } else {
      require(
          kind == "Transformer" && path == "." && x == nullptr,
          "modules.json has the module '{}', which is not supported there; --task feature-extraction gives the tokens",
          type);
    }
  }
  require(x != nullptr, "modules.json has no Pooling; --task feature-extraction gives the tokens");
  net.model.graph->clear_outputs();
  net.output("token_embeddings", tokens);
  net.output("sentence_embedding", x);
}

}  // namespace netgraft::huggingface
