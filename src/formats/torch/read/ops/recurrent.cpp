// Recurrent layers, their cells, and packed sequences.
#include "builder/recurrent.hpp"

#include "builder/control_flow.hpp"
#include "builder/slicing.hpp"
#include "formats/torch/read/ops/dropout.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Recurrence cell_of(std::string_view name) {
  return name.starts_with("lstm")  ? Recurrence::Lstm
         : name.starts_with("gru") ? Recurrence::Gru
         : name.contains("relu")   ? Recurrence::Relu
                                   : Recurrence::Tanh;
}

Values states_of(Call& c) { return c.arg("hx").is_sequence() ? c.tensors("hx") : Values{c.tensor("hx")}; }

Result as_tuple(const Values& values) {
  Result result(values);
  result.datum.kind = Kind::Tuple;
  return result;
}

/// A packed sequence holds, for each time, the rows of the samples that last that long, longest first.
struct Packing {
  /// From the number of samples at each time.
  Packing(Builder& b, Value* batch_sizes) {
    Value* batch = b.gather(batch_sizes, b.integer(0));
    is_present = b.op("Less", {positions(b, batch), b.unsqueeze(batch_sizes, {1})});
    lengths = b.reduce("ReduceSum", b.cast(is_present, DType::Int64), {0}, false);
    places = b.transpose(b.op("NonZero", {is_present}), {1, 0});
  }
  Value* packed(Builder& b, Value* padded) const { return b.op("GatherND", {padded, places}); }
  Value* padded(Builder& b, Value* rows, Value* filler) const {
    Value* shape = b.concat({b.shape_of(is_present), b.sizes_of(rows, axis_range(1, rows->rank()))}, 0);
    return b.op("ScatterND", {b.fill(shape, filler), places, rows});
  }

  Value* is_present;
  Value* lengths;
  Value* places;
};

Values lstm_step(Builder& b, Value* gates, Value* cell) {
  const Values parts = b.split_evenly(gates, 1, 4);
  Value* kept = b.mul(b.op("Sigmoid", {parts[1]}), cell);
  cell = b.add(kept, b.op("Mul", {b.op("Sigmoid", {parts[0]}), b.op("Tanh", {parts[2]})}));
  return {b.op("Mul", {b.op("Sigmoid", {parts[3]}), b.op("Tanh", {cell})}), cell};
}

/// ONNX's LSTM has no projection, so this is a loop. The arguments and results are those of recurrent_layer().
Values projected_layer(Builder& b, Value* x, std::span<const RecurrentWeights> directions, const Values& projections,
                       const Values& states) {
  std::vector<Values> parts(3);
  Value* count = size_of(b, x, 0);
  for (const RecurrentWeights& weights : directions) {
    const int64_t direction = std::ssize(parts[0]);
    Value* driven = linear(b, x, weights.input, weights.input_bias);
    Value* first = b.gather(states[0], b.integer(direction));
    Value* steps = direction == 0 ? driven : flipped(b, driven, {0});
    const auto step = [&](Builder& inner, Value* time, const Values& state) {
      const Values terms{inner.gather(steps, time), linear(inner, state[0], weights.state, weights.state_bias)};
      const Values cell = lstm_step(inner, sum_of(inner, terms), state[1]);
      Value* hidden = linear(inner, cell[0], projections[direction], nullptr);
      return Values{hidden, cell[1], hidden};
    };
    const Values last = iterate(b, count, {first, b.gather(states[1], b.integer(direction))}, {}, step);
    parts[0].push_back(direction == 0 ? last[2] : flipped(b, last[2], {0}));
    for (const size_t i : {0, 1}) parts[1 + i].push_back(b.unsqueeze(last[i], {0}));
  }
  return {b.concat(parts[0], 2), b.concat(parts[1], 0), b.concat(parts[2], 0)};
}

Result layers(Call& c) {
  const bool drops = c.machine.trains(c.flag("train") && c.real_arg("dropout") > 0 && c.int_arg("num_layers") > 1);
  const Values parameters = c.tensors("params");
  const Values initial = states_of(c);
  const int64_t count = c.int_arg("num_layers");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const int64_t plain = c.flag("has_biases") ? 4 : 2;
  const int64_t each = count > 0 ? std::ssize(parameters) / count / directions : 0;
  require((each == plain || each == plain + 1) && initial.size() == (c.name() == "lstm" ? 2 : 1),
          "its {} parameters and {} states don't fit {} layers", parameters.size(), initial.size(), count);
  const auto packing = c.has("batch_sizes") ? std::optional(Packing(c, c.tensor("batch_sizes"))) : std::nullopt;
  require(!packing || each == plain, "a projection of packed sequences is not supported");
  Value* x = packing                 ? packing->padded(c, c.self(), c.scalar_like(c.self(), 0))
             : c.flag("batch_first") ? swapped(c, c.self(), 0, 1)
                                     : c.self();

  const auto layer = [&](int64_t first, Value* input, const Values& states) {
    if (drops && first > 0) input = dropped_out(c, input, c.real_arg("dropout"));
    std::vector<RecurrentWeights> weights;
    Values projections;
    for (int64_t i = first; i < first + directions; ++i) {
      const auto own = parameters.begin() + (i * each);
      weights.push_back({own[0], own[1], plain == 4 ? own[2] : nullptr, plain == 4 ? own[3] : nullptr});
      projections.push_back(own[each - 1]);
    }
    if (each > plain) return projected_layer(c, input, weights, projections, states);
    Value* lengths = packing ? c.cast(packing->lengths, DType::Int32) : nullptr;
    return recurrent_layer(c, cell_of(c.name()), input, weights, states, lengths);
  };
  Values results = stacked_layers(c, count, directions, x, initial, layer);
  Value*& y = results[0];
  y = packing ? packing->packed(c, y) : c.flag("batch_first") ? swapped(c, y, 0, 1) : y;
  return as_tuple(results);
}

Result cell(Call& c) {
  Values states = states_of(c);
  for (Value*& state : states) state = c.unsqueeze(state, {0});
  require(c.has("b_ih") == c.has("b_hh"), "it has only one of its two biases");
  const RecurrentWeights weights{c.tensor("w_ih"), c.tensor("w_hh"), c.optional_tensor("b_ih"),
                                 c.optional_tensor("b_hh")};
  Values results = recurrent_layer(c, cell_of(c.name()), c.unsqueeze(c.self(), {0}), {&weights, 1}, states, nullptr);
  results.erase(results.begin());
  for (Value*& state : results) state = c.squeeze(state, {0});
  return results.size() == 1 ? results[0] : as_tuple(results);
}

Result pack(Call& c) {
  Value* lengths = c.operand("lengths", DType::Int64);
  Value* times = positions(c, c.gather(lengths, c.integer(0)), 1);
  Value* batch_sizes = c.reduce("ReduceSum", c.cast(c.op("Less", {times, lengths}), DType::Int64), {1}, false);
  Value* x = c.flag("batch_first") ? swapped(c, c.self(), 0, 1) : c.self();
  return {Packing(c, batch_sizes).packed(c, x), batch_sizes};
}

Result unpack(Call& c) {
  const Packing packing(c, c.tensor("batch_sizes"));
  Value* filler = c.operand("padding_value", c.self()->dtype());
  Value* x = packing.padded(c, c.self(), filler);
  x = with_length(c, x, 0, c.op("Max", {c.index("total_length"), size_of(c, x, 0)}), filler);
  return {c.flag("batch_first") ? swapped(c, x, 0, 1) : x, packing.lengths};
}

Result pad_sequences(Call& c) {
  Values rows = c.tensors("sequences");
  require(!rows.empty() && c.text_arg("padding_side") == "right", "it must pad at least one sequence, on the right");
  Values sizes;
  for (Value* row : rows) sizes.push_back(size_of(c, row, 0));
  Value* longest = c.op("Max", sizes);
  const int64_t axis = c.flag("batch_first") ? 0 : 1;
  for (Value*& row : rows) {
    row = c.unsqueeze(with_length(c, row, 0, longest, c.operand("padding_value", row->dtype())), {axis});
  }
  return c.concat(rows, axis);
}

}  // namespace

Family recurrent_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"lstm gru rnn_tanh rnn_relu",
       "input, hx, params, has_biases:b, num_layers, ~dropout, train, bidirectional, batch_first", layers},
      {"lstm gru rnn_tanh rnn_relu",
       "data, batch_sizes, hx, params, has_biases, num_layers, ~dropout, train, bidirectional", layers},
      {"lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", "input, hx, w_ih, w_hh, b_ih=None, b_hh=None", cell},
      {"_pack_padded_sequence", "input, lengths, batch_first", pack},
      {"_pad_packed_sequence", "data, batch_sizes, batch_first, padding_value, total_length", unpack},
      {"pad_sequence", "sequences, batch_first=False, padding_value=0.0, padding_side=right", pad_sequences},
  });
  return kOperators;
}

}  // namespace netgraft::torch
