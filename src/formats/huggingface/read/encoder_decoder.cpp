#include "formats/huggingface/read/encoder_decoder.hpp"

#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

constexpr const char* kEncoder = "encoder_model";
constexpr const char* kFirstStep = "decoder_model";
constexpr const char* kLaterSteps = "decoder_with_past_model";
constexpr const char* kAllSteps = "decoder_model_merged";

Dim encoder_length() { return Dim::named("encoder_sequence_length"); }

Decoding decoding_inputs(Network& net, const EncoderDecoder& model) {
  Decoding decoding{};
  if (model.task == Task::TextToText)
    decoding.encoder_mask = net.input("encoder_attention_mask", DType::Int64, {batch_size(), encoder_length()});
  decoding.ids = net.input("input_ids", DType::Int64, {batch_size(), Dim::named("decoder_sequence_length")});
  if (net.part != kLaterSteps)
    decoding.encoded =
        net.input("encoder_hidden_states", DType::Float32, {batch_size(), encoder_length(), model.width});
  // For its first step, the merged model is given a cache of any length.
  const Dim cached_length = net.part == kAllSteps ? Dim::named("encoder_sequence_length_out") : encoder_length();
  for (int64_t layer = 0; net.part != kFirstStep && layer < model.layers; ++layer) {
    const auto inputs_for = [&](std::string_view side, Dim length) {
      return cache_inputs(net, fmt::format("past_key_values.{}.{}", layer, side), model.heads, length, model.head_size);
    };
    decoding.own.past.push_back(inputs_for("decoder", Dim::named("past_decoder_sequence_length")));
    decoding.of_encoder.past.push_back(inputs_for("encoder", cached_length));
  }
  return decoding;
}

/// The logits, and then four tensors for each layer. The last two of those are empty if they were cached.
Values run_step(Network& net, const EncoderDecoder& model, Decoding decoding, bool uses_cache) {
  if (uses_cache) {
    decoding.encoded = nullptr;
  } else {
    decoding.own = decoding.of_encoder = {};
  }
  Value* hidden = model.decode(decoding);
  Values results{net.goal.task == Task::Features ? hidden : model.word_scores(hidden)};
  const auto nothing = [&] {
    return net.b.constant(Tensor::from_bytes(DType::Float32, {0, model.heads, 1, model.head_size}, {}));
  };
  for (const auto& [own, of_encoder] : std::views::zip(decoding.own.present, decoding.of_encoder.present)) {
    results.insert(results.end(), {own.keys, own.values});
    results.push_back(uses_cache ? nothing() : of_encoder.keys);
    results.push_back(uses_cache ? nothing() : of_encoder.values);
  }
  return results;
}

Values run_either_step(Network& net, const EncoderDecoder& model, const Decoding& decoding) {
  Builder outer = net.b;
  const auto branch = [&](bool uses_cache) {
    return [&, uses_cache](Builder& inner) {
      net.b = inner;
      return run_step(net, model, decoding, uses_cache);
    };
  };
  Values results = conditional(outer, net.input("use_cache_branch", DType::Bool, {1}), branch(true), branch(false));
  net.b = outer;
  return results;
}

}  // namespace

KeysAndValues Decoding::encoder_memory(const std::function<KeysAndValues(Value*)>& project) {
  return of_encoder.present.emplace_back(encoded != nullptr ? project(encoded)
                                                            : of_encoder.past.at(of_encoder.present.size()));
}

Value* Decoding::places(Builder& b) const { return b.op("Add", {positions(b, size_of(b, ids, 1)), own.past_count(b)}); }

Value* Decoding::distances(Builder& b) const {
  Value* count = size_of(b, ids, 1);
  return huggingface::distances(b, count, b.add(own.past_count(b), count));
}

std::pair<Value*, Value*> text_encoder_inputs(Network& net) {
  const Shape shape{batch_size(), encoder_length()};
  Value* ids = net.input("input_ids", DType::Int64, shape);
  return {ids, net.input("attention_mask", DType::Int64, shape)};
}

void build_part(Network& net, const EncoderDecoder& model) {
  if (net.goal.task != model.task && net.goal.task != Task::Features) net.refuse_task();
  net.parts =
      net.goal.has_cache ? Strings{kEncoder, kFirstStep, kLaterSteps, kAllSteps} : Strings{kEncoder, kFirstStep};
  if (net.part.empty()) net.part = kEncoder;
  require(std::ranges::contains(net.parts, net.part), "it has no part '{}', only {}", net.part, quoted_list(net.parts));
  if (net.part == kEncoder) {
    net.weights.excuse({"decoder.*"});
    return net.output("last_hidden_state", model.encode());
  }
  net.weights.excuse({"encoder.*"});
  if (net.part == kLaterSteps) net.weights.excuse({"*.encoder_attn.[kv]_proj.*", "*.EncDecAttention.[kv].*"});
  const Decoding decoding = decoding_inputs(net, model);
  const Values results = net.part == kAllSteps ? run_either_step(net, model, decoding)
                                               : run_step(net, model, decoding, net.part == kLaterSteps);
  net.output(net.goal.task == Task::Features ? "last_hidden_state" : "logits", results[0]);
  constexpr std::array kSuffixes{"decoder.key", "decoder.value", "encoder.key", "encoder.value"};
  for (size_t i = 0; net.goal.has_cache && i + 1 < results.size(); ++i) {
    if (net.part != kLaterSteps || i % 4 < 2)
      net.output(fmt::format("present.{}.{}", i / 4, kSuffixes[i % 4]), results[i + 1]);
  }
}

}  // namespace netgraft::huggingface
