// The graph of a model while it is built, and the layers that hold weights.
#pragma once

#include "builder/builder.hpp"
#include "formats/huggingface/read/checkpoint.hpp"
#include "formats/huggingface/read/task.hpp"
#include "ir/model.hpp"

namespace netgraft::huggingface {

/// optimum's names for dynamic dimensions.
inline Dim batch_size() { return Dim::named("batch_size"); }
inline Dim sequence_length() { return Dim::named("sequence_length"); }
inline Dim past_length() { return Dim::named("past_sequence_length"); }

enum class Bias : uint8_t { No, Yes };
inline Bias bias_if(bool has_one) { return has_one ? Bias::Yes : Bias::No; }

/// What onnxruntime-genai must be told of a decoder.
struct DecoderSizes {
  int64_t layers;
  int64_t heads;
  int64_t groups;
  int64_t head_size;
  int64_t width;
  int64_t vocabulary;
  int64_t context;
};

/// A `name` is that of a module, without ".weight", and becomes that of its result. All floats are float32.
class Network {
 public:
  Network(Config settings, Checkpoint checkpoint, Goal wanted, std::string wanted_part);

  Model model;
  Builder b;
  Config config;
  Checkpoint weights;
  Goal goal;
  /// Of an encoder-decoder. If it is empty, the first is built, and `parts` lists them.
  std::string part;
  Strings parts;
  std::optional<DecoderSizes> decoder_sizes;

  Value* input(const std::string& name, DType dtype, Shape shape);
  /// int64 of [batch_size, sequence_length].
  Value* token_input(const std::string& name);
  void output(const std::string& name, Value* value);
  [[noreturn]] void refuse_task() const;
  /// Says where the nodes that follow come from.
  void enter(const std::string& name, std::string kind);

  /// By its whole name.
  Value* weight(const std::string& name, const Ints& shape);
  Value* embedding(Value* ids, const std::string& name, int64_t rows, int64_t width);
  Value* linear(Value* x, const std::string& name, int64_t channels, Bias bias = Bias::Yes);
  /// Several layers whose weights are stored as one. `name` is the stem of "weight" and "bias", with its separator.
  Values joined_linears(Value* x, const std::string& stem, const Ints& channels, Bias bias = Bias::Yes);
  /// The same for GPT-2's, which are stored as [inputs, channels].
  Values transposed_linears(Value* x, const std::string& name, const Ints& channels);
  /// `kernel` has a size for each spatial axis.
  Value* convolution(Value* x, const std::string& name, int64_t channels, const Ints& kernel, Attributes attributes,
                     Bias bias = Bias::Yes);
  Value* layer_norm(Value* x, const std::string& name, double epsilon, Bias bias = Bias::Yes);
  /// `offset` is added to the weights.
  Value* rms_norm(Value* x, const std::string& name, double epsilon, double offset = 0);

 private:
  /// One constant of the main graph for each name, however often it is asked for.
  Value* constant(const std::string& name, const Tensor& content);
  Values products(Value* x, const std::string& stem, const Ints& channels, Bias bias, int64_t channel_axis);

  std::map<std::string, Value*> constants_;
};

/// The size of the last axis.
inline int64_t width_of(const Value* x) { return x->dim(-1).value(); }
/// Limits the layers or experts that a config may ask for.
int64_t count_in(const Config& config, std::string_view key, int64_t usual);
int64_t label_count(const Config& config, int64_t usual = 2);

}  // namespace netgraft::huggingface
