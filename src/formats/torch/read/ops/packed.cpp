// Operators whose weights are packed for a kernel library: XNNPACK's on mobile, and the quantised engines'.
//
// A packed object holds the state that PyTorch saves for it. One that the code packs itself is a tuple of the same.
#include <cmath>

#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/quantized.hpp"

namespace netgraft::torch {
namespace {

const Data& state_in(const Datum& packed, size_t count) {
  if (packed.is(Kind::Failed)) fail("{}", packed.cell->text);
  require(packed.items().size() == count, "its packed weights are saved in a form that is not supported");
  return packed.items();
}

Result packed_tuple(Call& c) {
  for (size_t i = 0; i < c.arguments().size(); ++i) c.arg(i);
  return c.heap().tuple(c.arguments());
}

/// The state ends in the bounds.
Result clamped(Call& c, const Datum& y, const Data& state) {
  const Datum& low = state[state.size() - 2];
  const Datum& high = state.back();
  const bool is_unbounded = high.is(Kind::None) || high.known_real() == kInfinity;
  if (low.is(Kind::None) && is_unbounded) return y;
  if (is_unbounded && low.known_real() == 0) return c.machine.call("aten::relu", {y});
  return c.machine.call("aten::clamp", {y, low, high});
}

Result mobile_linear(Call& c) {
  const Data& state = state_in(c.arg(1), 4);
  return clamped(c, c.machine.call("aten::linear", {c.arg(0), state[0], state[1]}), state);
}

/// The state is the weight, bias, stride, padding, dilation and groups.
Result mobile_convolution(Call& c) {
  const Data& state = state_in(c.arg(1), 8);
  return clamped(
      c, c.machine.call("aten::conv2d", {c.arg(0), state[0], state[1], state[2], state[3], state[4], state[5]}), state);
}

/// Here the output padding comes before the dilation.
Result mobile_transposed_convolution(Call& c) {
  const Data& state = state_in(c.arg(1), 9);
  const Data arguments{c.arg(0), state[0], state[1], state[2], state[3], state[4], state[6], state[5]};
  return clamped(c, c.machine.call("aten::conv_transpose2d", arguments), state);
}

Datum weight_in_floats(Call& c, const Datum& weight) {
  return weight.is(Kind::Tensor) ? weight : c.machine.tensor(dequantize(c.machine, weight));
}

/// Integer kernels add the bias in steps of the product of both scales. One that doesn't fit int32 stays as it is.
Datum bias_in_steps(Call& c, const Datum& bias, const Datum& input, const Datum& weight) {
  if (bias.is(Kind::None)) return bias;
  const auto scale_of = [&](const Datum& x) {
    return quantization_operands(c.machine, Quantized::of(x), DType::Int32)[0];
  };
  Value* step = c.mul(scale_of(input), scale_of(weight));
  Value* steps = c.op("Round", {c.div(c.cast(c.tensor(bias), DType::Float64), c.cast(step, DType::Float64))});
  const auto fits = [](double count) { return std::abs(count) < 0x1p30; };
  if (!steps->constant || !std::ranges::all_of(steps->constant->reals(), fits)) return bias;
  const Attributes axis = step->rank() == 0 ? Attributes() : Attributes{{"axis", 0}};
  return c.machine.tensor(c.op("DequantizeLinear", {c.cast(steps, DType::Int32), step}, axis));
}

/// `others` follow the input, the weight and the bias as arguments of `op`.
Result integer_layer(Call& c, std::string_view op, const Datum& weight, const Datum& bias, const Data& others) {
  const Datum& x = c.arg(0);
  Data arguments{c.machine.tensor(dequantize(c.machine, x)), weight_in_floats(c, weight),
                 bias_in_steps(c, bias, x, weight)};
  arguments.insert(arguments.end(), others.begin(), others.end());
  Datum y = c.machine.call(op, arguments);
  if (c.name().ends_with("_relu")) y = c.machine.call("aten::relu", {y});
  const DType dtype = c.tensor(Quantized::of(x).integers)->dtype();
  return quantize(c.machine, c.tensor(y), {{}, c.arg("output_scale"), c.arg("output_zero_point")}, dtype);
}

Result quantized_linear(Call& c) {
  const Data& state = state_in(c.arg(1), 2);
  return integer_layer(c, "aten::linear", state[0], state[1], {});
}

/// The rank, a list each of strides, paddings, dilations and output paddings, the groups, and whether it is transposed.
Result pack_convolution(Call& c) {
  const int64_t rank = spatial_rank_of(c.name());
  Data settings{Datum::of(rank)};
  for (const char* list : {"stride", "padding", "dilation", "output_padding"}) {
    for (const int64_t number : c.has(list) ? c.ints_arg(list, rank) : Ints(rank, 0))
      settings.push_back(Datum::of(number));
  }
  settings.insert(settings.end(), {c.arg("groups"), Datum::of(int64_t{c.name().contains("transpose")})});
  Heap& heap = c.heap();
  return heap.tuple(
      {Datum::of(int64_t{3}), heap.list(settings), heap.list({Datum::none(), c.arg("weight"), c.arg("bias")})});
}

struct PackedConvolution {
  /// Version 3 is what pack_convolution() makes. Version 2 has the settings in a tensor, in a list with the weight.
  explicit PackedConvolution(Call& c) {
    const Data& state = state_in(c.arg(1), 3);
    if (state[0].is(Kind::Text) && state[0].text() == "2") {
      const auto known = c.tensor(state_in(state[1], 2)[0])->known_content();
      require(known.has_value(), "its packed settings are not known");
      settings = known->ints();
      weight = state[1].items()[1];
      bias = state_in(state[2], 1)[0];
    } else {
      require(state[0].known_integer() == 3, "its packed weights have version {}, which is not supported",
              to_string(state[0]));
      for (const Datum& number : state[1].items()) settings.push_back(number.known_integer());
      weight = state_in(state[2], 3)[1];
      bias = state[2].items()[2];
    }
    require(settings.size() > 3 && settings.size() % 4 == 3 && settings[0] == std::ssize(settings) / 4,
            "its packed settings are malformed");
  }

  Ints settings;
  Datum weight;
  Datum bias;
};

Result quantized_convolution(Call& c) {
  PackedConvolution packed(c);
  const int64_t rank = spatial_rank_of(c.name());
  const int64_t stored_rank = packed.settings[0];
  require(stored_rank == rank || (rank == 1 && stored_rank == 2), "its weights are for another number of axes");
  // One axis is packed as two, of which the first has size 1.
  if (stored_rank > rank) {
    Quantized weight = Quantized::of(packed.weight);
    weight.integers = c.machine.tensor(c.squeeze(c.tensor(weight.integers), {2}));
    packed.weight = weight.datum(c.heap());
  }
  const auto list = [&](int64_t number) {
    Data items;
    for (int64_t axis = stored_rank - rank; axis < stored_rank; ++axis)
      items.push_back(Datum::of(packed.settings[1 + (number * stored_rank) + axis]));
    return c.heap().list(items);
  };
  const Datum groups = Datum::of(packed.settings[packed.settings.size() - 2]);
  const Datum is_transposed = Datum::of(c.name().contains("transpose"));
  return integer_layer(c, "aten::convolution", packed.weight, packed.bias,
                       {list(0), list(1), list(2), is_transposed, list(3), groups});
}

/// The input is quantised over its own range, to 7 bits with `reduce_range`.
Result dynamic_linear(Call& c) {
  constexpr double kSmallestScale = 6.1e-5;
  const Data& state = state_in(c.arg(1), 2);
  Value* x = c.self();
  const double levels = c.flag("reduce_range") ? INT8_MAX : UINT8_MAX;
  Value* least = c.op("Min", {c.reduce("ReduceMin", x, all_axes(x), false), c.real(0)});
  Value* most = c.op("Max", {c.reduce("ReduceMax", x, all_axes(x), false), c.real(0)});
  Value* exact_scale =
      c.op("Max", {c.div(c.sub(most, least), c.real(levels)), c.real(std::numeric_limits<float>::min())});
  Value* zero = c.cast(c.op("Round", {c.div(c.op("Neg", {least}), exact_scale)}), DType::UInt8);
  Value* scale = c.op("Max", {exact_scale, c.real(kSmallestScale)});

  const Quantized weight = Quantized::of(state[0]);
  require(weight.axis.is(Kind::None) || weight.axis.known_integer() == 0, "its weight has scales along its inputs");
  Value* matrix = swapped(c, c.tensor(weight.integers), 0, 1);
  const Values of_weight = quantization_operands(c.machine, weight, matrix->dtype());
  Value* sums = c.op("MatMulInteger", {c.op("QuantizeLinear", {x, scale, zero}), matrix, zero, of_weight[1]});
  Value* y = c.mul(c.cast(sums, DType::Float32), c.mul(scale, of_weight[0]));
  if (!state[1].is(Kind::None)) y = c.add(y, c.tensor(state[1]));
  return c.name().contains("relu") ? c.op("Relu", {y}) : y;
}

Result half_linear(Call& c) {
  const Data& state = state_in(c.arg(1), 2);
  Value* weight = c.cast(c.cast(c.tensor(state[0]), DType::Float16), DType::Float32);
  return c.machine.call("aten::linear", {c.arg(0), c.machine.tensor(weight), state[1]});
}

/// The input's and the state's weights, and then their biases if there are any.
Data recurrent_parameters(Call& c, const Datum& input_layer, const Datum& state_layer) {
  const Data& first = state_in(input_layer, 2);
  const Data& second = state_in(state_layer, 2);
  Data parameters{weight_in_floats(c, first[0]), weight_in_floats(c, second[0]), first[1], second[1]};
  if (first[1].is(Kind::None)) parameters.resize(2);
  return parameters;
}

/// ONNX has no recurrent layer of integers, so only the weights stay such, and the inputs and states aren't rounded.
Result dynamic_layers(Call& c) {
  Data arguments;
  for (size_t i = 0; i < c.arguments().size() - 2; ++i) arguments.push_back(c.arg(i));
  const size_t place = c.has("batch_sizes") ? 3 : 2;
  Data parameters;
  for (const Datum& cell : c.arg("params").items()) {
    const Data& layers = state_in(state_in(cell, 5)[4], 2);
    const Data own = recurrent_parameters(c, layers[0], layers[1]);
    arguments[place + 1] = Datum::of(own.size() > 2);
    parameters.insert(parameters.end(), own.begin(), own.end());
  }
  arguments[place] = c.heap().list(parameters);
  return c.machine.call(c.name().ends_with("lstm") ? "aten::lstm" : "aten::gru", arguments);
}

Result dynamic_cell(Call& c) {
  Data arguments{c.arg(0), c.arg("hx")};
  std::ranges::copy(recurrent_parameters(c, c.arg("w_ih"), c.arg("w_hh")), std::back_inserter(arguments));
  return c.machine.call(c.name().contains("lstm") ? "aten::lstm_cell" : "aten::gru_cell", arguments);
}

}  // namespace

Family packed_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"prepacked::linear_clamp_run", "input, W_prepack", mobile_linear},
      {"prepacked::conv2d_clamp_run", "input, W_prepack", mobile_convolution},
      {"prepacked::conv2d_transpose_clamp_run", "input, W_prepack", mobile_transposed_convolution},
      {"quantized::linear_prepack", "W, B=None", packed_tuple},
      {"quantized::conv1d_prepack quantized::conv2d_prepack quantized::conv3d_prepack",
       "weight, bias, stride, padding, dilation, groups", pack_convolution},
      {"quantized::conv_transpose2d_prepack", "weight, bias, stride, padding, output_padding, dilation, groups",
       pack_convolution},
      {"quantized::linear quantized::linear_relu", "X:Q, W_prepack, output_scale, output_zero_point", quantized_linear},
      {"quantized::conv1d quantized::conv1d_relu quantized::conv2d quantized::conv2d_relu quantized::conv3d "
       "quantized::conv3d_relu quantized::conv_transpose2d",
       "qx:Q, packed_weight, output_scale, output_zero_point", quantized_convolution},
      {"quantized::linear_dynamic quantized::linear_relu_dynamic", "input, W_prepack, reduce_range=False",
       dynamic_linear},
      {"quantized::linear_dynamic_fp16", "input, W_prepack", half_linear},
      {"quantized_lstm quantized_gru",
       "input, hx, params, has_biases:b, num_layers, dropout, train, bidirectional, batch_first, ~dtype=None, "
       "~use_dynamic=False",
       dynamic_layers},
      {"quantized_lstm quantized_gru",
       "data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional, ~dtype=None, "
       "~use_dynamic=False",
       dynamic_layers},
      {"quantized::quantized_lstm_cell_dynamic quantized::quantized_gru_cell_dynamic",
       "input, hx, w_ih, w_hh, ~b_ih, ~b_hh", dynamic_cell},
  });
  return kOperators;
}

}  // namespace netgraft::torch
