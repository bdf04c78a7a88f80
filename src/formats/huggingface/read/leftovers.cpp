#include "formats/huggingface/read/leftovers.hpp"

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

// clang-format off
const Strings kInertKeys{
    // Who saved it, and how.
    "_*", "architectures", "model_type", "*_version", "*_versions", "dtype", "torch_dtype", "model_name", "name", "unsloth_*",
    "transformers.js_config", "tokenizer_class", "processor_class", "auto_map", "custom_pipelines", "is_llama_config",
    "sentence_transformers", "base_model*", "adapters",
    // Training.
    "*dropout*", "*_pdrop", "*layerdrop", "drop_path_rate", "init_*", "initializer_*", "*_init_value", "layerscale_value",
    "gradient_checkpointing", "finetuning_task", "problem_type", "router_aux_loss_coef", "router_jitter_noise",
    "apply_spec_augment", "mask_time_*", "mask_feature_*", "sparse_pred*", "loss_type",
    // How the same numbers are computed, and which of them are returned.
    "attn_implementation", "use_flash_attention*", "deterministic_flash_attn", "reference_compile", "repad_logits_with_grad",
    "cache_implementation", "chunk_size_feed_forward", "pretraining_tp", "reorder_and_upcast_attn", "use_cache",
    "output_attentions", "output_hidden_states", "output_past", "output_router_logits", "return_dict", "torchscript",
    "use_bfloat16", "tf_legacy_loss", "is_encoder_decoder",
    // Decoding, which is the caller's.
    "*_token_id", "*_token_ids", "bad_words_ids", "*suppress_tokens", "forced_decoder_ids", "do_sample", "early_stopping",
    "*_penalty", "*no_repeat_ngram_size", "max_length", "min_length", "max_new_tokens", "num_beam*", "num_return_sequences",
    "temperature", "top_k", "top_p", "typical_p", "prefix", "task_specific_params", "force_bos_token_to_be_generated",
    "median_filter_width", "model_max_length", "max_seq_length", "max_seq_len",
    // Heads that the task doesn't have, or whose weights decide.
    "id2label", "label2id", "num_labels", "summary_*", "pooler_*", "classifier_proj_size", "use_weighted_layer_sum",
    "tie_word_embeddings", "tie_weights_", "tie_encoder_decoder", "sbert_ce_default_activation_function"};
// clang-format on

}  // namespace

void require_all_used(const Config& config, const Checkpoint& weights, const Strings& ignored) {
  Strings keys = config.unread_keys();
  std::erase_if(keys, [&](const std::string& key) {
    const std::string last = key.substr(key.rfind('.') + 1);
    return matches_any(key, kInertKeys) || matches_any(last, kInertKeys) || matches_any(key, ignored);
  });
  require(keys.empty(),
          "config.json has {}, which netgraft doesn't handle for this architecture. If that doesn't bear on the "
          "result, say so with --ignore-unused {}",
          quoted_list(keys), keys.empty() ? "" : "KEY...");
  Strings names = weights.left_over();
  std::erase_if(names, [&](const std::string& name) { return matches_any(name, ignored); });
  require(names.empty(),
          "the model that config.json describes has no place for the weights {}. If they don't bear on the result, say "
          "so with --ignore-unused 'PATTERN'",
          quoted_list(names, 6));
}

void require_stock_model(const Config& config, const Strings& ignored) {
  require(!config.has("quantization_config"),
          "its weights are packed, as quantization_config in config.json says. Convert the float model, and pass "
          "--quantize");
  require(!config.has("transformers_weights"), "config.json names a file of weights; call that model.safetensors");
  const Config classes = config.section("auto_map");
  classes.ignore({"AutoConfig", "AutoTokenizer", "AutoProcessor", "AutoImageProcessor", "AutoFeatureExtractor"});
  // Phi-3's own code became that of transformers.
  const bool is_stock = classes.unread_keys().empty() || config.text("model_type", "") == "phi3";
  require(is_stock || matches_any("auto_map", ignored),
          "auto_map in config.json names code of the publisher's, which netgraft never runs. If transformers' own "
          "class computes the same, say so with --ignore-unused auto_map. Otherwise export it with torch.export");
  for (const std::string& key : classes.keys()) classes.ignore({key});
}

}  // namespace netgraft::huggingface
