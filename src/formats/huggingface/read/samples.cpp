#include "formats/huggingface/read/samples.hpp"

#include "workers/inputs/numpy_random.hpp"

namespace netgraft::huggingface {
namespace {

class Sampler {
 public:
  Sampler(const std::vector<SampledInput>& inputs, const Config& config, size_t set)
      : inputs_(inputs), config_(config), set_(set % 3), random_(static_cast<uint32_t>(set) + 1) {}

  Tensor sample(const SampledInput& input) {
    const auto& [name, type] = input;
    const Ints shape = shape_of(input);
    if (is_float(type.dtype)) return Tensor::of_reals(type.dtype, shape, random_.reals(element_count(shape), -1, 1));
    Ints values;
    if (name == "input_ids") {
      values = ids(shape);
    } else if (name == "position_ids") {
      values = places(shape);
    } else if (name.ends_with("attention_mask")) {
      values = mask(shape);
    } else {
      // Token types, and whether a merged decoder uses its cache.
      const int64_t highest = name == "use_cache_branch" || config_.integer("type_vocab_size", 2) > 1 ? 1 : 0;
      values.assign(element_count(shape), set_ > 0 ? highest : 0);
    }
    return Tensor::of_ints(type.dtype, shape, values);
  }

 private:
  const SampledInput* find(std::string_view name) const {
    const auto found = std::ranges::find(inputs_, name, &SampledInput::name);
    return found != inputs_.end() ? &*found : nullptr;
  }

  int64_t among(std::array<int64_t, 3> sizes) const { return sizes[set_]; }
  int64_t cached_count() const {
    const SampledInput* keys = find("past_key_values.0.key");
    return keys != nullptr ? shape_of(*keys)[2] : 0;
  }

  int64_t size_for(const std::string& name, size_t axis) const {
    if (axis == 0) return among({2, 2, 1});
    if (name == "pixel_values") return axis == 2 ? among({224, 112, 56}) : among({224, 168, 56});
    if (name.starts_with("input_") && name != "input_ids") return among({8000, 4000, 6000});
    if (name.contains("encoder")) return among({9, 5, 1});
    if (name.starts_with("past_key_values")) return among({name.contains("decoder") ? 2 : 0, 7, 5});
    const SampledInput* tokens = find("input_ids");
    if (name == "input_ids" || tokens == nullptr) return among({7, 1, 3});
    return shape_of(*tokens)[1] + (name == "attention_mask" ? cached_count() : 0);
  }

  Ints shape_of(const SampledInput& input) const {
    Ints shape;
    for (const Dim size : *input.type.shape)
      shape.push_back(size.is_constant() ? size.value() : size_for(input.name, shape.size()));
    return shape;
  }

  /// The second row has some, on the left in a model that generates.
  static int64_t padding_in(int64_t row, int64_t length) { return row == 1 ? std::min<int64_t>(2, length - 1) : 0; }

  Ints mask(const Ints& shape) const {
    const bool pads_left = find("position_ids") != nullptr;
    Ints values;
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t i = 0; i < shape[1]; ++i)
        values.push_back((pads_left ? i : shape[1] - 1 - i) >= padding_in(row, shape[1]) ? 1 : 0);
    }
    return values;
  }

  Ints places(const Ints& shape) const {
    const int64_t total = cached_count() + shape[1];
    Ints values;
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t i = total - shape[1]; i < total; ++i)
        values.push_back(std::max<int64_t>(i - padding_in(row, total), 0));
    }
    return values;
  }

  /// Some heads look for the token that ends a text, so each row has that once.
  Ints ids(const Ints& shape) {
    constexpr int64_t kCommonWords = 1000;
    const Config text = config_.has("text_config") ? config_.section("text_config") : config_;
    const int64_t words = text.size("vocab_size", kCommonWords);
    const int64_t end = text.is_list("eos_token_id") ? -1 : text.integer("eos_token_id", -1);
    Ints values = random_.integers(element_count(shape), 0, std::min(words, kCommonWords) - 1, 64);
    std::ranges::replace(values, end, (end + 1) % words);
    for (int64_t row = 0; end >= 0 && end < words && shape[1] > 0 && row < shape[0]; ++row)
      values[((row + 1) * shape[1]) - 1] = end;
    return values;
  }

  const std::vector<SampledInput>& inputs_;
  const Config& config_;
  size_t set_;
  NumpyRandom random_;
};

}  // namespace

std::vector<Tensor> sample_set(const std::vector<SampledInput>& inputs, const Config& config, size_t set) {
  Sampler sampler(inputs, config, set);
  std::vector<Tensor> tensors;
  for (const SampledInput& input : inputs) tensors.push_back(sampler.sample(input));
  return tensors;
}

}  // namespace netgraft::huggingface
