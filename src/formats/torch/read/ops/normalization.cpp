#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// That argument in the type of `x`, or `neutral` for each channel where it is None.
Value* per_channel(Call& c, std::string_view name, Value* x, double neutral) {
  if (c.has(name)) return c.operand(name, x->dtype());
  Value* channels = c.sizes_of(x, {1});
  return c.fill(channels, c.scalar_like(x, neutral));
}

bool is_native(const Call& c) { return c.name().contains("native"); }

/// The mean and the variance.
Values moments(Builder& b, Value* x, const Ints& axes, bool keep_dims) {
  const Moments found = moments_of(b, x, axes);
  const Ints dropped = keep_dims ? Ints() : axes;
  return {b.squeeze(found.mean, dropped), b.squeeze(found.variance, dropped)};
}

/// The native forms also return the mean and the inverse of the deviation.
Result with_moments(Call& c, Value* y, const Values& measured) {
  return {y, measured[0],
          c.op("Reciprocal", {c.op("Sqrt", {c.add(measured[1], c.operand("eps", measured[1]->dtype()))})})};
}

Value* by_statistics(Call& c, Value* x, Value* mean, Value* variance) {
  const Values operands{x, per_channel(c, "weight", x, 1), per_channel(c, "bias", x, 0), mean, variance};
  return c.op("BatchNormalization", operands, {{"epsilon", c.real_arg("eps")}});
}

Value* by_running_statistics(Call& c, Value* x) {
  Value* mean = c.operand("running_mean", x->dtype());
  return by_statistics(c, x, mean, c.operand("running_var", x->dtype()));
}

/// Whether it measures its input. With running statistics, that is the training mode.
bool measures(Call& c, std::string_view flag) {
  const bool is_asked = c.flag(flag);
  return !c.has("running_mean") || c.machine.trains(is_asked);
}

/// The running mean and variance, once they have moved towards the moments that were measured on `count` elements.
Values moved_statistics(Call& c, const Values& measured, Value* count) {
  const DType dtype = c.tensor("running_mean")->dtype();
  Value* total = c.cast(count, DType::Float32);
  Value* unbiased = c.mul(c.cast(measured[1], dtype), c.cast(c.div(total, c.sub(total, c.real(1))), dtype));
  Value* momentum = c.operand("momentum", dtype);
  Value* rest = c.sub(c.scalar(dtype, 1), momentum);
  const auto moved = [&](Value* old, Value* fresh) { return c.op("Add", {c.mul(old, rest), c.mul(fresh, momentum)}); };
  return {moved(c.tensor("running_mean"), c.cast(measured[0], dtype)), moved(c.tensor("running_var"), unbiased)};
}

void update_statistics(Call& c, const Values& measured, Value* count) {
  const Values moved = moved_statistics(c, measured, count);
  c.machine.write(c.arg("running_mean"), moved[0]);
  c.machine.write(c.arg("running_var"), moved[1]);
}

/// The functional form returns the running statistics, where the others write into them.
Result batch_norm(Call& c) {
  const bool is_functional = c.name().ends_with("functional");
  Value* x = c.self();
  if (!measures(c, "training")) {
    Value* y = by_running_statistics(c, x);
    Value* nothing = c.cast(c.ints({}), x->dtype());
    if (!is_native(c)) return y;
    // A program that was recorded in training mode expects moments for each channel.
    const Values running{c.tensor("running_mean"), c.tensor("running_var")};
    Result result = c.flag("training") ? with_moments(c, y, running) : Result{y, nothing, nothing};
    if (is_functional) std::ranges::copy(running, std::back_inserter(result.values));
    return result;
  }
  Ints axes = all_axes(x);
  axes.erase(axes.begin() + normalize_axis(1, x->rank()));
  const Values measured = moments(c, x, axes, false);
  Value* y = by_statistics(c, x, measured[0], measured[1]);
  Result result = is_native(c) ? with_moments(c, y, measured) : y;
  if (is_functional) {
    std::ranges::copy(moved_statistics(c, measured, count_along(c, x, axes)), std::back_inserter(result.values));
  } else if (c.has("running_mean")) {
    update_statistics(c, measured, count_along(c, x, axes));
  }
  return result;
}

/// F.instance_norm measures its input unless it is told not to. Only nn.InstanceNorm ties that to the training mode.
bool is_plain_function(Call& c) {
  return c.machine.is_exported && c.has("running_mean") && !c.machine.called_by.contains("InstanceNorm");
}

Result instance_norm(Call& c) {
  Value* x = c.self();
  const bool measures_input = is_plain_function(c) ? c.flag("use_input_stats") : measures(c, "use_input_stats");
  if (!measures_input) return by_running_statistics(c, x);
  if (c.has("running_mean")) {
    Values measured = moments(c, x, spatial_axes(x), false);
    for (Value*& moment : measured) moment = c.reduce("ReduceMean", moment, {0}, false);
    update_statistics(c, measured, count_along(c, x, spatial_axes(x)));
  }
  return c.op("InstanceNormalization", {x, per_channel(c, "weight", x, 1), per_channel(c, "bias", x, 0)},
              {{"epsilon", c.real_arg("eps")}});
}

Result group_norm(Call& c) {
  Value* x = c.self();
  const Ints added = x->rank() == 2 ? Ints{2} : Ints();
  const Values operands{c.unsqueeze(x, added), per_channel(c, "weight", x, 1), per_channel(c, "bias", x, 0)};
  const int64_t groups = c.int_arg(is_native(c) ? "group" : "num_groups");
  Value* y =
      c.squeeze(c.op("GroupNormalization", operands, {{"epsilon", c.real_arg("eps")}, {"num_groups", groups}}), added);
  return is_native(c)
             ? with_moments(c, y, moments(c, split_axis(c, x, 1, groups, -1), axis_range(2, x->rank() + 1), false))
             : y;
}

int64_t first_normalized_axis(Call& c) {
  return normalize_axis(-std::ssize(c.arg("normalized_shape").items()), c.self()->rank());
}

Result layer_normalization(Call& c) {
  Value* x = c.self();
  const int64_t axis = first_normalized_axis(c);
  Value* y = layer_norm(c, x, axis, c.optional_tensor("weight"), c.optional_tensor("bias"), c.real_arg("eps"));
  return is_native(c) ? with_moments(c, y, moments(c, x, axis_range(axis, x->rank()), true)) : y;
}

Result root_mean_square(Call& c) {
  // Squares would overflow 16 bits.
  Value* x = c.cast(c.self(), promote(c.self()->dtype(), DType::Float32));
  const double smallest =
      x->dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  const Ints axes = axis_range(first_normalized_axis(c), x->rank());
  Value* y = rms_normalized(c, x, axes, c.has("eps") ? c.real_arg("eps") : smallest);
  return c.cast(c.has("weight") ? c.mul(y, c.operand("weight", x->dtype())) : y, c.self()->dtype());
}

/// Over all axes but `dim`, or over all for -1.
Value* norm_except(Call& c, Value* x, double order) {
  Ints axes = all_axes(x);
  if (c.int_arg("dim") != -1 || c.name() == "renorm") std::erase(axes, c.axis("dim", x));
  return vector_norm(c, x, order, axes, std::ssize(axes) < x->rank());
}

Result weight_norm(Call& c) { return c.mul(c.self(), c.div(c.tensor("g"), norm_except(c, c.self(), 2))); }
Result norm_except_dim(Call& c) { return norm_except(c, c.self(), c.real_arg("pow")); }

Value* limited(Builder& b, Value* x, Value* norms, double most) {
  Value* factor = b.op("Div", {b.scalar_like(x, most), b.add(norms, b.scalar_like(x, 1e-7))});
  return b.mul(x, b.op("Where", {compare(b, "Greater", norms, most), factor, b.scalar_like(x, 1)}));
}

Result renorm(Call& c) {
  return limited(c, c.self(), norm_except(c, c.self(), c.real_arg("p")), c.real_arg("maxnorm"));
}

/// A row comes out the same whenever it is limited, so all are, and the table is no state.
Result embedding_renorm(Call& c) {
  Value* x = c.self();
  Value* rows = limited(c, x, vector_norm(c, x, c.real_arg("norm_type"), {1}, true), c.real_arg("max_norm"));
  if (x->constant) return rows;
  Value* used = flattened(c, c.operand("indices", DType::Int64));
  return scatter_along(c, x, 0, used, c.gather(rows, used), "none");
}

}  // namespace

Family normalization_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional",
       "input, weight, bias, running_mean, ~running_var, training, ~momentum, eps, ~cudnn_enabled=True", batch_norm},
      {"_native_batch_norm_legit", "input, weight, bias, training, ~momentum, eps", batch_norm},
      {"_native_batch_norm_legit_no_training", "input, weight, bias, running_mean, running_var, ~momentum, eps",
       batch_norm},
      {"instance_norm",
       "input, weight, bias, running_mean, ~running_var, use_input_stats, ~momentum, eps, ~cudnn_enabled",
       instance_norm},
      {"group_norm", "input, num_groups, weight=None, bias=None, eps=1e-05, ~cudnn_enabled=True", group_norm},
      {"native_group_norm", "input, weight, bias, ~N, ~C, ~HxW, group, eps", group_norm},
      {"layer_norm native_layer_norm", "input, normalized_shape, weight=None, bias=None, eps=1e-05, ~cudnn_enable=True",
       layer_normalization},
      {"rms_norm", "input, normalized_shape, weight=None, eps=None", root_mean_square},
      {"_weight_norm", "v, g, dim=0", weight_norm},
      {"norm_except_dim", "v, pow=2, dim=0", norm_except_dim},
      {"renorm", "self, p, dim, maxnorm", renorm},
      {"embedding_renorm", "self, ~indices, max_norm, norm_type", embedding_renorm},
  });
  return kOperators;
}

}  // namespace netgraft::torch
