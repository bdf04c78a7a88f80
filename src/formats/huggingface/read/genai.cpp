#include "formats/huggingface/read/genai.hpp"

#include <nlohmann/json.hpp>

#include "formats/huggingface/read/folder.hpp"
#include "inspect/json.hpp"

namespace netgraft::huggingface {

void name_tokenizer(const Path& folder, std::vector<SideFile>& files) {
  const auto file = std::ranges::find(files, "tokenizer_config.json", &SideFile::name);
  if (file == files.end() || read_config(folder).text("model_type", "") != "gpt2" ||
      read_config(folder, file->name).has("tokenizer_class"))
    return;
  Json settings = Json::parse(file->content.view);
  settings["tokenizer_class"] = "GPT2Tokenizer";
  file->content = Bytes::owning(json_text(settings));
}

SideFile genai_config(const Path& folder, const DecoderSizes& sizes, const Path& model_file) {
  const Config config = read_config(folder);
  const bool has_own_file = exists(folder / "generation_config.json");
  const Config generation = has_own_file ? read_config(folder, "generation_config.json") : config;
  const auto token_ids = [&](std::string_view key, const Ints& usual) {
    Ints ids = (generation.has(key) ? generation : config).integers(key);
    return ids.empty() || ids[0] < 0 ? usual : ids;
  };
  const Ints ends = token_ids("eos_token_id", {0});
  const Json decoder{
      {"filename", model_file.string()},
      {"session_options", {{"provider_options", Json::array()}}},
      {"head_size", sizes.head_size},
      {"hidden_size", sizes.width},
      {"num_attention_heads", sizes.heads},
      {"num_key_value_heads", sizes.groups},
      {"num_hidden_layers", sizes.layers},
      {"inputs",
       {{"input_ids", "input_ids"},
        {"attention_mask", "attention_mask"},
        {"position_ids", "position_ids"},
        {"past_key_names", "past_key_values.%d.key"},
        {"past_value_names", "past_key_values.%d.value"}}},
      {"outputs",
       {{"logits", "logits"}, {"present_key_names", "present.%d.key"}, {"present_value_names", "present.%d.value"}}}};
  // For Phi-3 it computes the cache again where the rotation changes to its long factors.
  const Json model{{"type", config.text("model_type", "") == "phi3" ? "phi3" : "decoder"},
                   {"vocab_size", sizes.vocabulary},
                   {"context_length", sizes.context},
                   {"bos_token_id", token_ids("bos_token_id", ends)[0]},
                   {"eos_token_id", ends.size() == 1 ? Json(ends[0]) : Json(ends)},
                   {"pad_token_id", token_ids("pad_token_id", ends)[0]},
                   {"decoder", decoder}};
  const Json search{{"max_length", sizes.context},
                    {"do_sample", generation.flag("do_sample", false)},
                    {"temperature", generation.real("temperature", 1)},
                    {"top_k", generation.integer("top_k", 50)},
                    {"top_p", generation.real("top_p", 1)},
                    {"repetition_penalty", generation.real("repetition_penalty", 1)},
                    {"num_beams", 1},
                    {"past_present_share_buffer", false}};
  return {"genai_config.json", Bytes::owning(json_text({{"model", model}, {"search", search}}))};
}

}  // namespace netgraft::huggingface
