// Losses, for models that return theirs.
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

constexpr int64_t kNoReduction = 0;
constexpr int64_t kMean = 1;

Value* reduced_loss(Call& c, Value* losses) {
  const int64_t reduction = c.int_arg("reduction");
  if (reduction == kNoReduction) return losses;
  return reduction == kMean ? mean_along(c, losses, all_axes(losses), false)
                            : c.reduce("ReduceSum", losses, all_axes(losses), false);
}

Value* weighted(Call& c, Value* losses) { return c.has("weight") ? c.mul(losses, c.tensor("weight")) : losses; }
Value* target_of(Call& c) { return c.operand("target", c.self()->dtype()); }
Value* gap_of(Call& c) { return c.op("Abs", {c.sub(c.self(), target_of(c))}); }
Value* one_minus(Builder& b, Value* x) { return b.sub(b.scalar_like(x, 1), x); }

Result absolute_error(Call& c) { return reduced_loss(c, gap_of(c)); }

Result squared_error(Call& c) {
  Value* gap = c.sub(c.self(), target_of(c));
  return reduced_loss(c, c.mul(gap, gap));
}

Result huber(Call& c) {
  Value* gap = gap_of(c);
  const double edge = c.arg(3).known_real();
  if (edge == 0) return reduced_loss(c, gap);
  Value* beyond = times(c, c.sub(gap, c.scalar_like(gap, edge / 2)), edge);
  Value* losses = c.op("Where", {compare(c, "Less", gap, edge), times(c, c.mul(gap, gap), 0.5), beyond});
  return reduced_loss(c, c.has("beta") ? times(c, losses, 1 / edge) : losses);
}

Result soft_margin(Call& c) {
  return reduced_loss(c, c.op("Softplus", {c.op("Neg", {c.mul(c.self(), target_of(c))})}));
}

Result binary_cross_entropy(Call& c) {
  Value* x = c.self();
  Value* target = target_of(c);
  const bool takes_logits = c.name().ends_with("logits");
  const auto surprise = [&](Value* share) {
    return c.op("Min", {c.op("Neg", {c.op("Log", {share})}), c.scalar_like(x, 100)});
  };
  Value* if_true = takes_logits ? c.op("Softplus", {c.op("Neg", {x})}) : surprise(x);
  Value* if_false = takes_logits ? c.op("Softplus", {x}) : surprise(one_minus(c, x));
  if (c.has("pos_weight")) if_true = c.mul(if_true, c.tensor("pos_weight"));
  return reduced_loss(c, weighted(c, sum_of(c, {c.mul(target, if_true), c.mul(one_minus(c, target), if_false)})));
}

Result divergence(Call& c) {
  Value* target = target_of(c);
  if (c.flag("log_target")) return reduced_loss(c, c.op("Mul", {c.op("Exp", {target}), c.sub(target, c.self())}));
  Value* own = c.tensor(c.machine.call("aten::xlogy", {c.arg("target"), c.arg("target")}));
  return reduced_loss(c, c.sub(own, c.mul(target, c.self())));
}

Result class_loss(Call& c) {
  Value* x = c.self();
  const int64_t axis = x->rank() == 1 ? 0 : 1;
  Value* costs = c.op("Neg", {c.name() == "cross_entropy_loss" ? c.op("LogSoftmax", {x}, {{"axis", axis}}) : x});
  Value* weights = c.has("weight") ? c.tensor("weight") : c.fill(c.sizes_of(x, {axis}), c.scalar_like(x, 1));
  if (c.has("weight")) costs = c.mul(costs, along_channels(c, weights, x));
  const double smoothing = c.has("label_smoothing") ? c.real_arg("label_smoothing") : 0;
  const auto smoothed = [&](Value* losses) {
    return smoothing == 0 ? losses
                          : sum_of(c, {times(c, losses, 1 - smoothing),
                                       times(c, c.reduce("ReduceMean", costs, {axis}, false), smoothing)});
  };
  Value* target = c.tensor("target");
  Value* is_ignored = c.op("Equal", {c.cast(target, DType::Int64), c.index("ignore_index")});
  if (is_float(target->dtype()))
    return reduced_loss(c, smoothed(c.reduce("ReduceSum", c.mul(costs, target), {axis}, false)));

  Value* labels = c.op("Where", {is_ignored, c.integer(0), c.cast(target, DType::Int64)});
  const auto counted = [&](Value* y) { return c.where(is_ignored, c.scalar_like(x, 0), y); };
  require(labels->rank() + 1 == x->rank(), "its target of shape {} doesn't fit shape {}", to_string(labels->shape()),
          to_string(x->shape()));
  Value* losses = counted(
      smoothed(c.squeeze(c.op("GatherElements", {costs, c.unsqueeze(labels, {axis})}, {{"axis", axis}}), {axis})));
  if (c.int_arg("reduction") != kMean) return reduced_loss(c, losses);
  const Ints axes = all_axes(losses);
  return c.op("Div", {c.reduce("ReduceSum", losses, axes, false),
                      c.reduce("ReduceSum", counted(c.gather(weights, labels)), axes, false)});
}

}  // namespace

Family loss_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"l1_loss", "self, target, reduction=1", absolute_error},
      {"mse_loss", "self, target, reduction=1", squared_error},
      {"smooth_l1_loss", "self, target, reduction=1, beta=1.0", huber},
      {"huber_loss", "self, target, reduction=1, delta=1.0", huber},
      {"soft_margin_loss", "self, target, reduction=1", soft_margin},
      {"binary_cross_entropy", "self, target, weight=None, reduction=1", binary_cross_entropy},
      {"binary_cross_entropy_with_logits", "self, target, weight=None, pos_weight=None, reduction=1",
       binary_cross_entropy},
      {"kl_div", "self, target, reduction=1, log_target=False", divergence},
      {"nll_loss nll_loss2d nll_loss_nd cross_entropy_loss",
       "self, target, weight=None, reduction=1, ignore_index=-100, label_smoothing=0.0", class_loss},
  });
  return kOperators;
}

}  // namespace netgraft::torch
