// CLIP and SigLIP: a tower for texts and one for images, together or alone.
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/layers.hpp"
#include "formats/huggingface/read/models/patches.hpp"

namespace netgraft::huggingface {
namespace {
namespace clip {

struct Tower {
  Value* hidden;
  /// It may be null.
  Value* pooled;
};

class Towers {
 public:
  Towers(Network& net, bool is_siglip) : net_(net), b_(net.b), is_siglip_(is_siglip) {}

  void build_both() {
    const Config& config = net_.config;
    const Config text = section("text_config");
    const Config vision = section("vision_config");
    const int64_t width = config.size("projection_dim", 512);
    if (net_.goal.task == Task::Images) return classify(vision, text);
    if (net_.goal.task != Task::ImagesAndTexts && net_.goal.task != Task::Features) net_.refuse_task();
    const Shape tokens{Dim::named("text_batch_size"), sequence_length()};
    Value* ids = net_.input("input_ids", DType::Int64, tokens);
    Value* images = encode_image(vision, "vision_model.", Dim::named("image_batch_size")).pooled;
    if (images == nullptr) vision.refuse("vision_use_head", "the model needs that head");
    Value* texts = encode_text(text, "text_model.", ids).pooled;
    images = unit(is_siglip_ ? images : net_.linear(images, "visual_projection", width, Bias::No));
    texts = unit(is_siglip_ ? texts : net_.linear(texts, "text_projection", width, Bias::No));
    Value* logits = b_.op("MatMul", {texts, b_.transpose(images, {1, 0})});
    logits = b_.mul(logits, b_.op("Exp", {net_.weight("logit_scale", is_siglip_ ? Ints{1} : Ints())}));
    if (is_siglip_) logits = b_.add(logits, net_.weight("logit_bias", {1}));
    net_.output("logits_per_image", b_.transpose(logits, {1, 0}));
    net_.output("logits_per_text", logits);
    net_.output("text_embeds", texts);
    net_.output("image_embeds", images);
  }

  void build_text() {
    finish_alone(encode_text(net_.config, "", net_.token_input("input_ids")), "text_projection", "text_embeds");
  }
  void build_vision() {
    finish_alone(encode_image(net_.config, "", batch_size()), "visual_projection", "image_embeds");
  }

 private:
  /// The first files have each section twice. Then the second counts, with the defaults for whatever it lacks.
  Config section(const std::string& key) const {
    net_.config.ignore({key});
    Config chosen = net_.config.section(net_.config.has(key + "_dict") ? key + "_dict" : key);
    label_count(chosen);
    return chosen;
  }

  Value* unit(Value* x) { return b_.div(x, vector_norm(b_, x, 2, {1}, true)); }

  void finish_alone(const Tower& tower, const std::string& projection, const std::string& projected) {
    if (net_.goal.task != Task::Features) net_.refuse_task();
    const bool projects = net_.weights.has(projection + ".weight");
    if (projects)
      net_.output(projected, net_.linear(tower.pooled, projection, net_.config.size("projection_dim", 512), Bias::No));
    net_.output("last_hidden_state", tower.hidden);
    if (!projects && tower.pooled != nullptr) net_.output("pooler_output", tower.pooled);
  }

  void classify(const Config& vision, const Config& text) {
    for (const std::string& key : text.keys()) text.ignore({key});
    Value* hidden = encode_image(vision, "vision_model.", batch_size()).hidden;
    Value* mean = b_.reduce("ReduceMean", is_siglip_ ? hidden : b_.slice(hidden, 1, 1), {1}, false);
    net_.output("logits", net_.linear(mean, "classifier", label_count(net_.config)));
  }

  Layers layers_in(const Config& config, const std::string& prefix, int64_t usual_heads, int64_t usual_inner_width) {
    config.ignore({"projection_dim"});
    return {.name = prefix + "encoder.layers",
            .attention = projections_in("self_attn", "layer_norm1"),
            .feed_forward = {"mlp.fc1", "mlp.fc2", "layer_norm2"},
            .count = count_in(config, "num_hidden_layers", 12),
            .heads = config.size("num_attention_heads", usual_heads),
            .inner_width = config.size("intermediate_size", usual_inner_width),
            .activate = activation(net_, config, "hidden_act", is_siglip_ ? "gelu_pytorch_tanh" : "quick_gelu"),
            .epsilon = config.real("layer_norm_eps", is_siglip_ ? 1e-6 : 1e-5),
            .normalizes_first = true};
  }

  Tower encode_text(const Config& config, const std::string& prefix, Value* ids) {
    const Layers layers = is_siglip_ ? layers_in(config, prefix, 12, 3072) : layers_in(config, prefix, 8, 2048);
    const int64_t width = config.size("hidden_size", is_siglip_ ? 768 : 512);
    Value* count = size_of(b_, ids, 1);
    Value* x = net_.embedding(ids, prefix + "embeddings.token_embedding",
                              config.size("vocab_size", is_siglip_ ? 32000 : 49408), width);
    x = b_.add(x, net_.embedding(positions(b_, count), prefix + "embeddings.position_embedding",
                                 config.size("max_position_embeddings", is_siglip_ ? 64 : 77), width));
    // SigLIP was trained on padded texts, with no mask.
    Value* bias = nullptr;
    if (!is_siglip_) {
      Value* mask = net_.input("attention_mask", DType::Int64, ids->shape());
      bias = mask_bias(b_, {.mask = mask, .distances = distances(b_, count, count), .most_distance = 0});
    }
    x = net_.layer_norm(encode(net_, layers, x, bias), prefix + "final_layer_norm", layers.epsilon);
    if (is_siglip_)
      return {x, net_.linear(token_at(b_, x, -1), prefix + "head", config.size("projection_size", width))};
    // The first configs have a wrong id of 2. The real one is the highest.
    const int64_t end = config.integer("eos_token_id", 49407);
    Value* marks = b_.cast(end == 2 ? ids : b_.op("Equal", {ids, b_.integer(end)}), DType::Int32);
    return {x, tokens_at(b_, x, b_.op("ArgMax", {marks}, {{"axis", 1}, {"keepdims", 0}}))};
  }

  Tower encode_image(const Config& config, const std::string& prefix, Dim batch) {
    const Layers layers = layers_in(config, prefix, 12, 3072);
    const Patches patches(config, is_siglip_ ? 16 : 32);
    const int64_t width = config.size("hidden_size", 768);
    const auto norm = [&](Value* y, const char* name) { return net_.layer_norm(y, prefix + name, layers.epsilon); };
    Value* pixels = patches.input(net_, batch);
    Value* x =
        as_tokens(b_, patches.embed(net_, pixels, prefix + "embeddings.patch_embedding", width, bias_if(is_siglip_)));
    if (!is_siglip_) x = with_class_token(b_, x, net_.weight(prefix + "embeddings.class_embedding", {width}));
    x = b_.add(x, net_.weight(prefix + "embeddings.position_embedding.weight", {x->dim(1).value(), width}));
    if (!is_siglip_) {
      x = encode(net_, layers, norm(x, "pre_layrnorm"), nullptr);
      return {x, norm(token_at(b_, x, 0), "post_layernorm")};
    }
    x = norm(encode(net_, layers, x, nullptr), "post_layernorm");
    return {x, config.flag("vision_use_head", true) ? pool_by_attention(x, prefix + "head.", layers) : nullptr};
  }

  /// One learned query attends to all patches.
  Value* pool_by_attention(Value* x, const std::string& stem, const Layers& layers) {
    const int64_t width = width_of(x);
    const int64_t size = head_size_of(width, layers.heads);
    const auto project = [&](Value* y) { return net_.joined_linears(y, stem + "attention.in_proj_", Ints(3, width)); };
    Value* shape = b_.concat({b_.sizes_of(x, {0}), b_.ints({1, 1})}, 0);
    Value* query = b_.op("Expand", {project(net_.weight(stem + "probe", {1, 1, width}))[0], shape});
    const Values parts = project(x);
    const KeysAndValues memory{into_heads(b_, parts[1], size), into_heads(b_, parts[2], size)};
    Value* y = attention(net_, stem + "attention", into_heads(b_, query, size), memory, {});
    y = net_.linear(y, stem + "attention.out_proj", width);
    Value* wide =
        net_.linear(net_.layer_norm(y, stem + "layernorm", layers.epsilon), stem + "mlp.fc1", layers.inner_width);
    return token_at(b_, b_.add(y, net_.linear(layers.activate(wide), stem + "mlp.fc2", width)), 0);
  }

  Network& net_;
  Builder& b_;
  bool is_siglip_;
};

}  // namespace clip
}  // namespace

Architectures clip_family() {
  using clip::Towers;
  return {
      {"clip", [](Network& net) { Towers(net, false).build_both(); }, {}},
      {"clip_text_model", [](Network& net) { Towers(net, false).build_text(); }, {"text_model."}},
      {"clip_vision_model", [](Network& net) { Towers(net, false).build_vision(); }, {"vision_model."}},
      {"siglip", [](Network& net) { Towers(net, true).build_both(); }, {}},
      {"siglip_text_model", [](Network& net) { Towers(net, true).build_text(); }, {"text_model."}},
      {"siglip_vision_model", [](Network& net) { Towers(net, true).build_vision(); }, {"vision_model."}},
  };
}

}  // namespace netgraft::huggingface
