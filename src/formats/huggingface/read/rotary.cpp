#include "formats/huggingface/read/rotary.hpp"

#include <cmath>
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft::huggingface {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;

struct Frequencies {
  /// A vector with one for each pair.
  Value* values;
  /// For the cosines and sines.
  double factor = 1;
};

class FrequencyRule {
 public:
  FrequencyRule(Builder& b, const RotarySettings& settings, Value* places)
      : b_(b),
        settings_(settings),
        keys_(settings.parameters),
        places_(places),
        type_(keys_.text("rope_type", keys_.text("type", "default"))),
        base_(keys_.real("rope_theta", settings.base)),
        share_(keys_.real("partial_rotary_factor", settings.share)) {
    if (settings.is_phi && (type_ == "su" || type_ == "yarn")) type_ = "longrope";
    require(base_ > 1 && share_ > 0 && share_ <= 1,
            "config.json has a rope_theta of {} or a partial_rotary_factor of {}", base_, share_);
    require(share_ == 1 || settings.is_phi || type_ == "proportional",
            "config.json has a partial_rotary_factor, which this architecture doesn't apply");
    const auto turned = static_cast<int64_t>(static_cast<double>(settings.head_size) * share_);
    size_ = type_ == "proportional" ? settings.head_size : turned;
    constexpr int64_t kLargestHead = 1 << 14;
    require(size_ > 0 && size_ % 2 == 0 && size_ <= kLargestHead,
            "a rotary embedding can't rotate {} channels of a head", size_);
  }

  Frequencies frequencies() {
    if (type_ == "default") return {each([](double plain, int64_t) { return plain; })};
    if (type_ == "linear") return {each([factor = factor()](double plain, int64_t) { return plain / factor; })};
    if (type_ == "proportional") return proportional();
    if (type_ == "llama3") return llama3();
    if (type_ == "yarn") return yarn();
    if (type_ == "dynamic") return dynamic();
    if (type_ == "longrope") return longrope();
    keys_.refuse(keys_.has("rope_type") ? "rope_type" : "type", "that kind of rotary scaling is not supported");
  }

 private:
  /// Rounded where transformers rounds, since a position multiplies the error.
  float exponent(int64_t pair) const { return static_cast<float>(2 * pair) / static_cast<float>(size_); }

  Value* each(const std::function<double(double plain, int64_t pair)>& rule) {
    Reals values;
    for (int64_t pair = 0; pair < size_ / 2; ++pair)
      values.push_back(rule(1 / std::pow(static_cast<float>(base_), exponent(pair)), pair));
    require(std::ranges::all_of(values, [](double x) { return std::isfinite(x); }),
            "the rotary scaling in config.json gives frequencies that aren't finite");
    return b_.constant(Tensor::of_reals(DType::Float32, {size_ / 2}, values));
  }

  double needed(std::string_view key) const {
    if (!(keys_.real(key, 0) > 0)) keys_.refuse(key, "this kind of rotary scaling needs a number above 0");
    return keys_.real(key, 0);
  }
  double factor() const { return needed("factor"); }

  double original_context() const {
    const int64_t own = keys_.size("original_max_position_embeddings", settings_.context);
    return static_cast<double>(settings_.original_context.value_or(own));
  }
  double factor_or_growth() const {
    return keys_.has("factor") ? factor() : static_cast<double>(settings_.context) / original_context();
  }

  /// One more than the highest position of the whole batch.
  Value* length() { return b_.add(b_.reduce("ReduceMax", places_, {0, 1}, false), b_.integer(1)); }

  Frequencies proportional() {
    const auto pairs = static_cast<int64_t>(share_ * static_cast<double>(size_) / 2);
    const double divisor = keys_.real("factor", 1);
    return {each([&](double plain, int64_t pair) { return pair < pairs ? plain / divisor : 0; })};
  }

  Frequencies llama3() {
    const double low = needed("low_freq_factor");
    const double high = needed("high_freq_factor");
    return {each([&](double plain, int64_t) {
      const double turns = original_context() * plain / kFullTurn;
      if (turns < low) return plain / factor();
      return turns > high ? plain : std::lerp(plain / factor(), plain, (turns - low) / (high - low));
    })};
  }

  Frequencies yarn() {
    const double stretch = factor_or_growth();
    const auto pair_with_turns = [&](std::string_view key, double usual) {
      const double turns = keys_.real(key, 0) != 0 ? needed(key) : usual;
      return static_cast<double>(size_) * std::log(original_context() / (turns * kFullTurn)) / (2 * std::log(base_));
    };
    double low = pair_with_turns("beta_fast", 32);
    double high = pair_with_turns("beta_slow", 1);
    if (keys_.flag("truncate", true)) std::tie(low, high) = std::pair(std::floor(low), std::ceil(high));
    low = std::max(low, 0.0);
    high = std::min(high, static_cast<double>(size_ - 1));
    if (low == high) high += 0.001;

    const auto gain = [&](double weight) { return stretch <= 1 ? 1 : (0.1 * weight * std::log(stretch)) + 1; };
    const double upper = keys_.real("mscale", 0);
    const double lower = keys_.real("mscale_all_dim", 0);
    Value* values = each([&](double plain, int64_t pair) {
      return std::lerp(plain, plain / stretch, std::clamp((static_cast<double>(pair) - low) / (high - low), 0.0, 1.0));
    });
    return {values, keys_.real("attention_factor", upper != 0 && lower != 0 ? gain(upper) / gain(lower) : gain(1))};
  }

  /// The base grows once the sequence is longer than the context.
  Frequencies dynamic() {
    keys_.ignore({"original_max_position_embeddings"});
    require(size_ > 2, "dynamic rotary scaling needs more than 2 channels");
    Value* context = b_.integer(settings_.context);
    Value* excess = b_.cast(b_.sub(b_.op("Max", {length(), context}), context), DType::Float32);
    Value* growth = b_.add(times(b_, excess, factor() / static_cast<double>(settings_.context)), b_.real(1));
    const double power = static_cast<double>(size_) / static_cast<double>(size_ - 2);
    Value* slowing = b_.op("Pow", {growth, each([&](double, int64_t pair) { return -power * exponent(pair); })});
    return {b_.mul(each([](double plain, int64_t) { return plain; }), slowing)};
  }

  Frequencies longrope() {
    const auto divided_by = [&](std::string_view key) {
      const Reals divisors = keys_.reals(key);
      if (std::ssize(divisors) != size_ / 2) keys_.refuse(key, fmt::format("it needs {} numbers", size_ / 2));
      return each([&](double plain, int64_t pair) { return plain / divisors[pair]; });
    };
    const double stretch = factor_or_growth();
    const double usual = stretch <= 1 ? 1 : std::sqrt(1 + (std::log(stretch) / std::log(original_context())));
    const Values operands{compare(b_, "Greater", length(), original_context()), divided_by("long_factor"),
                          divided_by("short_factor")};
    return {b_.op("Where", operands), keys_.real("attention_factor", usual)};
  }

  Builder& b_;
  const RotarySettings& settings_;
  const Config& keys_;
  Value* places_;
  std::string type_;
  double base_;
  double share_;
  /// How many channels of a head are turned.
  int64_t size_;
};

}  // namespace

RotarySettings rotary_settings(const Config& config, double usual_base, int64_t head_size, int64_t context) {
  const bool is_old = !config.section("rope_scaling").keys().empty();
  require(!is_old || !config.has("rope_parameters"),
          "config.json has both rope_scaling and rope_parameters; move the first into the second");
  RotarySettings settings{.parameters = config.section(is_old ? "rope_scaling" : "rope_parameters"),
                          .base = config.real("rope_theta", usual_base),
                          .share = config.real("partial_rotary_factor", 1),
                          .head_size = head_size,
                          .context = context};
  if (config.has("original_max_position_embeddings"))
    settings.original_context = config.size("original_max_position_embeddings", 1);
  return settings;
}

Rotary::Rotary(Network& net, const RotarySettings& settings, Value* places) {
  Builder& b = net.b;
  net.enter("rotary_emb", "RotaryEmbedding");
  const auto [frequencies, factor] = FrequencyRule(b, settings, places).frequencies();
  Value* half = b.mul(b.cast(b.unsqueeze(places, {1, 3}), DType::Float32), frequencies);
  Value* angles = b.concat({half, half}, 3);
  cosines_ = times(b, b.op("Cos", {angles}), factor);
  sines_ = times(b, b.op("Sin", {angles}), factor);
}

Value* Rotary::turn(Builder& b, Value* heads) const {
  const int64_t size = width_of(cosines_);
  if (size < width_of(heads)) return b.concat({turn(b, b.slice(heads, 3, 0, size)), b.slice(heads, 3, size)}, 3);
  Value* quarter_turned =
      b.concat({b.op("Neg", {b.slice(heads, 3, size / 2, size)}), b.slice(heads, 3, 0, size / 2)}, 3);
  return b.op("Add", {b.mul(heads, cosines_), b.mul(quarter_turned, sines_)});
}

}  // namespace netgraft::huggingface
