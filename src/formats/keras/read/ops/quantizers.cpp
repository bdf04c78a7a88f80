#include "formats/keras/read/ops/quantizers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

constexpr double kKerasEpsilon = 1e-7;

/// A quantiser's operand and settings. One that isn't read fails the conversion.
class Quantizing {
 public:
  Quantizing(Context& context, Value* operand, const std::string& option, std::span<const std::string_view> parameters)
      : c(context), x(operand), prefix_(option + '.') {
    const std::string text = c.text_attr(option);
    const size_t start = text.find('(');
    if (start == std::string::npos) return;
    require(text.ends_with(')'), "its {} '{}' is not understood", option, text);
    const std::string_view inside = trimmed(std::string_view(text).substr(start + 1, text.size() - start - 2));
    for (const std::string_view argument : inside.empty() ? std::vector<std::string_view>() : split(inside, ',')) {
      const size_t equals = argument.find('=');
      require(equals != std::string::npos || spelled_.size() < parameters.size(), "its {} '{}' is not supported",
              option, text);
      const std::string name(equals == std::string::npos ? parameters[spelled_.size()]
                                                         : trimmed(argument.substr(0, equals)));
      spelled_[name] = trimmed(argument.substr(equals + 1));
    }
  }

  /// Empty unless it is given as text, as alpha="auto" is.
  std::string word(const std::string& name) {
    if (std::get_if<std::string>(c.source().attributes.find(prefix_ + name)) != nullptr)
      return c.text_attr(prefix_ + name);
    const std::string text = spelled_.contains(name) ? spelled_[name] : "";
    if (text.size() < 2 || (text[0] != '"' && text[0] != '\'')) return "";
    spelled_.erase(name);
    return text.substr(1, text.size() - 2);
  }

  std::optional<double> setting(const std::string& name) {
    if (c.has_attr(prefix_ + name)) return number(c, prefix_ + name);
    const auto entry = spelled_.extract(name);
    if (entry.empty()) return std::nullopt;
    if (entry.mapped() == "True" || entry.mapped() == "False") return entry.mapped() == "True" ? 1 : 0;
    const auto value = parse_real(entry.mapped());
    require(value.has_value(), "its quantiser's {} should be a number", name);
    return value;
  }

  double setting(const std::string& name, double fallback) { return setting(name).value_or(fallback); }
  void insist(const std::string& name, double usual) {
    require(setting(name, usual) == usual, "its quantiser's {} is supported only as {}", name, usual);
  }

  void finish() {
    // It rounds to the nearest in inference.
    setting("use_stochastic_rounding");
    insist("qnoise_factor", 1);
    require(spelled_.empty(), "its quantiser's {} is not supported", spelled_.empty() ? "" : spelled_.begin()->first);
  }

  Value* real(double value) const { return c.scalar_like(x, value); }
  Value* rounded(Value* y) const { return c.op("Round", {y}); }
  /// 1 for zero too.
  Value* signs() const { return c.where(compare(c, "Less", x, 0), real(-1), real(1)); }
  Value* mean_for_channels(Value* y) const { return c.reduce("ReduceMean", y, axis_range(0, x->rank() - 1), true); }
  Value* largest_for_channels(Value* y) const {
    return c.reduce("ReduceMax", c.op("Abs", {y}), axis_range(0, std::max<int64_t>(x->rank() - 1, 1)), true);
  }

  Value* nearest_power_of_two(Value* y) const {
    return c.op("Pow",
                {real(2), rounded(c.div(c.op("Log", {c.add(y, real(kKerasEpsilon))}), real(std::numbers::ln2)))});
  }

  /// The factor for each channel that brings `levels` nearest to `target`.
  Value* fitted_scale(Value* target, Value* levels, const std::string& mode) const {
    require(mode == "auto" || mode == "auto_po2", "its quantiser's alpha '{}' is not supported", mode);
    Value* agreement = mean_for_channels(c.mul(target, levels));
    Value* scale = c.div(agreement, c.add(mean_for_channels(c.mul(levels, levels)), real(kKerasEpsilon)));
    return mode == "auto" ? scale : nearest_power_of_two(scale);
  }

  Context& c;
  Value* x;

 private:
  std::string prefix_;
  std::map<std::string, std::string> spelled_;
};

/// To multiples of `step`, from `lowest` to `highest` of them.
Value* on_grid(const Quantizing& q, Value* x, double step, double lowest, double highest) {
  return times(q.c, clipped(q.c, q.rounded(times(q.c, x, 1 / step)), lowest, highest), step);
}

Value* scaled_bits(Quantizing& q, const std::string& mode, double bits, double range) {
  Context& c = q.c;
  require(mode == "auto" || mode == "auto_po2", "its quantiser's alpha '{}' is not supported", mode);
  const double highest = std::exp2(bits - 1) - 1;
  Value* x = times(c, q.x, 1 / range);
  const auto levels_at = [&](Value* scale) {
    Value* size = c.op("Floor", {c.add(c.div(c.op("Abs", {x}), scale), q.real(0.5))});
    // A channel of zeros has no scale, and the comparison passes over its NaN.
    return c.mul(c.op("Sign", {x}), c.where(compare(c, "Less", size, highest), size, q.real(highest)));
  };
  Value* scale = c.div(q.largest_for_channels(x), q.real(highest));
  if (mode == "auto_po2") scale = q.nearest_power_of_two(scale);
  Value* levels = levels_at(scale);
  constexpr int kRounds = 5;
  for (int round = 0; round < kRounds && mode == "auto_po2"; ++round) {
    if (round > 0) levels = levels_at(scale);
    scale = q.fitted_scale(x, levels, mode);
  }
  return c.mul(times(c, levels, range), scale);
}

Value* bits_quantizer(Quantizing& q) {
  const double bits = q.setting("bits", 8);
  const double range = std::exp2(q.setting("integer", 0));
  const double symmetric = q.setting("symmetric", 0);
  const double has_sign = q.setting("keep_negative", 1);
  if (const std::string mode = q.word("alpha"); !mode.empty()) return scaled_bits(q, mode, bits, range);
  const double alpha = q.setting("alpha", 1);
  if (bits <= has_sign) return times(q.c, q.signs(), alpha);
  const double count = std::exp2(bits - has_sign);
  return times(q.c, on_grid(q, q.x, range / count, has_sign * (symmetric - count), count - 1), alpha);
}

Value* relu_quantizer(Quantizing& q) {
  q.insist("use_sigmoid", 0);
  q.insist("negative_slope", 0);
  const double count = std::exp2(q.setting("bits", 8));
  return on_grid(q, q.x, std::exp2(q.setting("integer", 0)) / count, 0, count - 1);
}

Value* qkeras_sigmoid(const Quantizing& q) { return q.c.op("HardSigmoid", {q.x}, {{"alpha", 0.5}}); }

Value* tanh_quantizer(Quantizing& q) {
  const double count = std::exp2(q.setting("bits", 8) - 1);
  Value* y = q.setting("use_real_tanh", 0) != 0 ? q.c.op("Tanh", {q.x}) : clipped(q.c, q.x, -1, 1);
  return on_grid(q, y, 1 / count, q.setting("symmetric", 0) - count, count - 1);
}

Value* sigmoid_quantizer(Quantizing& q) {
  const double count = std::exp2(q.setting("bits", 8));
  Value* y = q.setting("use_real_sigmoid", 0) != 0 ? q.c.op("Sigmoid", {q.x}) : qkeras_sigmoid(q);
  return on_grid(q, y, 1 / count, q.setting("symmetric", 0), count - 1);
}

Value* binary_quantizer(Quantizing& q) {
  Value* levels = q.setting("use_01", 0) != 0 ? q.c.op("Relu", {q.signs()}) : q.signs();
  const std::string mode = q.word("alpha");
  return mode.empty() ? times(q.c, levels, q.setting("alpha", 1)) : q.c.mul(levels, q.fitted_scale(q.x, levels, mode));
}

Value* ternary_quantizer(Quantizing& q) {
  Context& c = q.c;
  const auto levels_from = [&](Value* y, Value* threshold) {
    return c.where(c.op("Less", {c.op("Abs", {y}), threshold}), q.real(0), c.op("Sign", {q.x}));
  };
  const double rounds = q.setting("number_of_unrolls", 5);
  const std::string mode = q.word("alpha");
  if (mode.empty()) return times(c, levels_from(q.x, q.real(q.setting("threshold", 0.33))), q.setting("alpha", 1));
  require(rounds >= 1 && rounds <= 100, "its quantiser's number_of_unrolls is out of range");
  Value* scale = c.div(times(c, q.largest_for_channels(q.x), 2), q.real(3));
  if (mode == "auto_po2") scale = q.nearest_power_of_two(scale);
  Value* levels = nullptr;
  for (int round = 0; round < rounds; ++round) {
    levels = levels_from(c.mul(scale, q.rounded(c.div(q.x, scale))), times(c, scale, 0.5));
    scale = q.fitted_scale(q.x, levels, mode);
  }
  return c.mul(levels, scale);
}

Value* power_quantizer(Quantizing& q) {
  Context& c = q.c;
  q.insist("quadratic_approximation", 0);
  const std::string rounding = q.word("log2_rounding");
  require(rounding.empty() || rounding == "rnd", "its quantiser's log2_rounding '{}' is not supported", rounding);
  const auto most = q.setting("max_value");
  const double count = std::exp2(q.setting("bits", 8) - (!most || *most > 1 ? 2 : 1));
  Value* size = c.op("Abs", {q.x});
  Value* limited = c.clip(size, q.real(kKerasEpsilon), most ? q.real(*most) : nullptr);
  Value* exponent = clipped(c, q.rounded(c.div(c.op("Log", {limited}), q.real(std::numbers::ln2))), -count, count - 1);
  exponent = c.where(compare(c, "Less", size, kKerasEpsilon), q.real(-count), exponent);
  return c.mul(q.signs(), c.op("Pow", {q.real(2), exponent}));
}

struct Quantizer {
  std::string_view name;
  /// Those that may be given by position.
  std::vector<std::string_view> parameters;
  Value* (*apply)(Quantizing&);
};

const Quantizer* find_quantizer(std::string_view text) {
  static const std::vector<Quantizer> kQuantizers{
      {"binary", {"use_01", "alpha"}, binary_quantizer},
      {"quantized_bits", {"bits", "integer", "symmetric", "keep_negative", "alpha"}, bits_quantizer},
      {"quantized_po2", {"bits", "max_value"}, power_quantizer},
      {"quantized_relu", {"bits", "integer", "use_sigmoid", "negative_slope"}, relu_quantizer},
      {"quantized_sigmoid", {"bits", "symmetric", "use_real_sigmoid"}, sigmoid_quantizer},
      {"quantized_tanh", {"bits", "use_stochastic_rounding", "symmetric", "use_real_tanh"}, tanh_quantizer},
      {"ternary", {"alpha", "threshold"}, ternary_quantizer},
  };
  // The reader marks whatever isn't from Keras.
  constexpr std::string_view kMark = "custom ";
  if (text.starts_with(kMark)) text.remove_prefix(kMark.size());
  const auto found = std::ranges::find(kQuantizers, text.substr(0, text.find('(')), &Quantizer::name);
  return found != kQuantizers.end() ? &*found : nullptr;
}

}  // namespace

bool names_quantizer(Context& c, const std::string& option) {
  return find_quantizer(c.text_attr(option, "")) != nullptr;
}

Value* quantized(Context& c, Value* x, const std::string& option) {
  const Quantizer* quantizer = find_quantizer(c.text_attr(option));
  require(quantizer != nullptr, "its {} '{}' is not supported", option, c.text_attr(option));
  Quantizing quantizing(c, x, option, quantizer->parameters);
  Value* y = quantizer->apply(quantizing);
  quantizing.finish();
  return y;
}

}  // namespace netgraft::keras
