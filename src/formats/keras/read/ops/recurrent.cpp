// Recurrent layers: one ONNX node where that computes the same, and otherwise a Scan over the steps.
#include "builder/recurrent.hpp"

#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/cells.hpp"
#include "formats/keras/read/ops/kept_masks.hpp"

namespace netgraft::keras {
namespace {

/// What a layer gives. Sequences are [T, N, ...], in the order of the input.
struct Run {
  Value* sequence;
  Value* last;
  Values states;
};

Value* reversed(Builder& b, Value* sequence) { return flipped(b, sequence, {0}); }

/// One direction, whose options start with `prefix`.
struct Rnn {
  Rnn(Context& c, const std::string& type, const std::string& prefix, Weights& weights, const Value* x)
      : goes_backwards(c.flag(prefix + "go_backwards")),
        returns_sequences(c.flag(prefix + "return_sequences")),
        returns_state(c.flag(prefix + "return_state")),
        is_time_major(c.flag(prefix + "time_major")),
        zeroes_masked(c.flag(prefix + "zero_output_for_mask")) {
    // The reader feeds the final states back.
    if (c.flag(prefix + "stateful")) returns_state = true;
    // These restate the input's shape.
    for (const char* option : {"input_dim", "input_length"}) c.ignore(prefix + option);
    if (type.starts_with("Conv")) channels_last = !Format(c, 0, prefix).channels_first;
    const int64_t rank = type.starts_with("ConvLSTM") && type.size() == 10 ? type[8] - '0' + 3 : 3;
    require(x->rank() == rank, "it needs rank {}, but gets shape {}", rank, to_string(x->shape()));
    const auto add_cell = [&](const std::string& cell_type, const std::string& options) {
      const Dim features = cells.empty() ? x->dim(channels_last ? -1 : 2) : Dim(cells.back().units);
      cells.emplace_back(c, cell_type, options, weights, features, x->dtype());
    };
    if (type != "RNN") {
      add_cell(type, prefix);
    } else if (c.text_attr(prefix + "cell") != "StackedRNNCells") {
      add_cell(c.text_attr(prefix + "cell"), prefix + "cell.");
    } else {
      for (const std::string& name : items_of(c, prefix + "cell.cells")) add_cell(c.text_attr(name), name + '.');
    }
    require(type != "RNN" || std::ranges::none_of(cells, [](const Cell& cell) { return cell.window.has_value(); }),
            "its cell is a layer");
  }

  size_t state_count() const {
    size_t count = 0;
    for (const Cell& cell : cells) count += cell.state_count();
    return count;
  }

  /// Between Keras's layout and [T, N, C, ...], or [N, C, ...] for a state.
  Value* state_to_onnx(Builder& b, Value* state) const { return channels_last ? b.channels_first(state) : state; }
  Value* state_from_onnx(Builder& b, Value* state) const { return channels_last ? b.channels_last(state) : state; }
  Ints sequence_order(int64_t rank) const {
    Ints order = axis_range(0, rank);
    if (!is_time_major) std::swap(order[0], order[1]);
    if (channels_last) std::rotate(order.begin() + 2, order.end() - 1, order.end());
    return order;
  }
  Value* to_onnx(Builder& b, Value* x) const { return b.transpose(x, sequence_order(x->rank())); }
  Value* from_onnx(Builder& b, Value* x) const {
    return b.transpose(x, inverse_permutation(sequence_order(x->rank())));
  }

  bool goes_backwards, returns_sequences, returns_state, is_time_major, zeroes_masked;
  bool channels_last = false;
  std::vector<Cell> cells;
};

/// The activations of ONNX's operator for these directions, unless runtimes lack one.
std::optional<Attributes> native_options(Context& c, const std::vector<const Cell*>& directions) {
  const Cell& cell = *directions[0];
  if (cell.window || cell.kernel->dtype() == DType::Float64) return std::nullopt;
  Strings names;
  Reals slopes;
  bool are_defaults = true;
  for (const Cell* direction : directions) {
    if (direction->kind != cell.kind || direction->units != cell.units ||
        direction->resets_after != cell.resets_after || (direction->bias == nullptr) != (cell.bias == nullptr)) {
      return std::nullopt;
    }
    Strings options(cell.state_count(), "activation");
    if (cell.kind != Cell::Kind::Simple) options.insert(options.begin(), "recurrent_activation");
    for (const std::string& option : options) {
      const std::string name = direction->function(c, option);
      const bool is_hard = name == "hard_sigmoid" && cell.kind != Cell::Kind::Simple;
      if (name != "tanh" && name != "sigmoid" && name != "relu" && !is_hard) return std::nullopt;
      are_defaults = are_defaults && name == (option == "activation" ? "tanh" : "sigmoid");
      names.emplace_back(is_hard ? "HardSigmoid" : name == "tanh" ? "Tanh" : name == "relu" ? "Relu" : "Sigmoid");
      if (is_hard) slopes.push_back(hard_sigmoid_slope(c));
    }
  }
  Attributes attributes;
  if (!are_defaults) attributes.set({"activations", names});
  if (!slopes.empty()) {
    attributes.set({"activation_alpha", slopes});
    attributes.set({"activation_beta", Reals(slopes.size(), 0.5)});
  }
  if (cell.kind == Cell::Kind::Gru) attributes.set({"linear_before_reset", cell.resets_after});
  return attributes;
}

RecurrentWeights native_weights(Builder& b, const Cell& cell) {
  const auto arranged = [&](Value* weight) {
    if (weight->rank() == 2) weight = b.transpose(weight, {1, 0});
    return cell.kind == Cell::Kind::Gru ? b.concat(permuted(b.split_evenly(weight, 0, 3), {1, 0, 2}), 0) : weight;
  };
  RecurrentWeights weights{arranged(cell.kernel), arranged(cell.recurrent_kernel)};
  if (cell.bias == nullptr) return weights;
  weights.input_bias = arranged(cell.bias);
  weights.state_bias = cell.recurrent_bias != nullptr ? arranged(cell.recurrent_bias)
                                                      : b.fill(b.shape_of(cell.bias), b.scalar_like(cell.bias, 0));
  return weights;
}

/// The sequence, and the final states as [directions, N, H]. `initial` is empty, or has each direction's in turn.
Values native_layer(Builder& b, const std::vector<const Cell*>& directions, Value* x, const Values& initial,
                    const Attributes& options) {
  const Cell& cell = *directions[0];
  std::vector<RecurrentWeights> weights;
  for (const Cell* direction : directions) weights.push_back(native_weights(b, *direction));
  Values states(cell.state_count(), nullptr);
  for (size_t i = 0; i < initial.size(); ++i) {
    Value*& state = states[i % states.size()];
    Value* more = b.unsqueeze(initial[i], {0});
    state = state == nullptr ? more : b.concat({state, more}, 0);
  }
  const Recurrence kind = cell.kind == Cell::Kind::Lstm  ? Recurrence::Lstm
                          : cell.kind == Cell::Kind::Gru ? Recurrence::Gru
                                                         : Recurrence::Tanh;
  return recurrent_layer(b, kind, x, weights, states, nullptr, options);
}

/// A masked step passes the states on, and repeats the output before it, which is zero at first.
Run scan(Context& c, const Cell& cell, const Rnn& rnn, Value* x, Value* mask, Values states) {
  Value* projected = in_one_batch(c, x, cell.window ? 2 : 1, [&](Value* steps) { return cell.project(c, steps); });
  Value* shape =
      c.concat({c.sizes_of(x, {1}), c.ints({cell.units}), c.sizes_of(projected, axis_range(3, x->rank()))}, 0);
  Value* zeros = c.fill(shape, c.scalar_like(x, 0));
  states.resize(cell.state_count(), zeros);
  if (mask != nullptr) states.push_back(zeros);
  Values operands = states;
  operands.push_back(projected);
  if (mask != nullptr) operands.push_back(c.unsqueeze(mask, axis_range(mask->rank(), x->rank())));
  const size_t scanned = operands.size() - states.size();
  Attributes attributes{{"num_scan_inputs", scanned}};
  if (rnn.goes_backwards) {
    attributes.set({"scan_input_directions", Ints(scanned, 1)});
    attributes.set({"scan_output_directions", Ints{1}});
  }
  Node& node = *c.begin("Scan", operands, states.size() + 1, attributes);
  Graph& body = node.add_region("body");
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_state = i < states.size();
    const Shape& sizes = operands[i]->shape();
    body.add_input(is_state ? "state" : "step",
                   {operands[i]->dtype(), Shape(sizes.begin() + (is_state ? 0 : 1), sizes.end())});
  }
  // Activations read their options from the context, so the context itself builds the body.
  Builder& builder = c;
  const Builder outside = std::exchange(builder, c.inside(body));
  const Values& before = body.inputs();
  Values after = cell.step(c, before[states.size()], before);
  if (mask != nullptr) {
    after.push_back(after[0]);
    for (size_t i = 0; i < after.size(); ++i) {
      const bool is_zeroed = i + 1 == after.size() && rnn.zeroes_masked;
      after[i] = c.where(before.back(), after[i], is_zeroed ? c.scalar_like(x, 0) : before[i]);
    }
  }
  const size_t output = mask != nullptr ? after.size() - 1 : 0;
  for (Value* state : after) body.add_output(state);
  body.add_output(c.op("Identity", {after[output]}));
  builder = outside;
  Values results = c.finish(node);
  return {results.back(), results[output], Values(results.begin(), results.begin() + cell.state_count())};
}

/// Stacked cells run one after the other. At a masked step all of them stand still, so that comes to the same.
Run run(Context& c, const Rnn& rnn, Value* x, Value* mask, Values initial) {
  Run result{x};
  for (const Cell& cell : rnn.cells) {
    const auto count = static_cast<ptrdiff_t>(initial.empty() ? 0 : cell.state_count());
    const Values own(initial.begin(), initial.begin() + count);
    initial.erase(initial.begin(), initial.begin() + count);
    Run next;
    if (auto options = mask == nullptr ? native_options(c, {&cell}) : std::nullopt) {
      if (rnn.goes_backwards) options->set({"direction", std::string("reverse")});
      const Values outputs = native_layer(c, {&cell}, result.sequence, own, *options);
      for (size_t i = 1; i < outputs.size(); ++i) next.states.push_back(c.squeeze(outputs[i], {0}));
      next.sequence = outputs[0];
      next.last = next.states[0];
    } else {
      next = scan(c, cell, rnn, result.sequence, mask, own);
    }
    next.states.insert(next.states.begin(), result.states.begin(), result.states.end());
    result = next;
  }
  return result;
}

/// The operands of a call. Keras 2 appends the initial states to the input.
struct Operands {
  explicit Operands(Context& c) : initial(operands(c, "0")), mask(kept_mask(c, given_name(c, {"mask", "mask.0"}))) {
    require(!initial.empty(), "it has no input");
    for (Value*& value : initial) value = c.cast(value, compute_dtype(c));
    x = initial[0];
    initial.erase(initial.begin());
    const Strings& names = std::get<Strings>(*c.source().attributes.find(kOperandNames));
    for (const std::string& name : names) {
      if (name.starts_with("initial_state")) initial.push_back(c.cast(operand(c, name), x->dtype()));
    }
  }

  void to_onnx(Builder& b, const Rnn& rnn, size_t state_count) {
    require(initial.empty() || initial.size() == state_count, "it has {} states, but gets {}", state_count,
            initial.size());
    require(mask == nullptr || mask->rank() == 2, "its mask should have one entry for each sample and step");
    x = rnn.to_onnx(b, x);
    if (mask != nullptr && !rnn.is_time_major) mask = swapped(b, mask, 0, 1);
    for (Value*& state : initial) state = rnn.state_to_onnx(b, state);
  }

  Value* x = nullptr;
  Values initial;
  Value* mask;
};

Outputs recurrent(Context& c) {
  Operands in(c);
  Weights weights(c);
  const Rnn rnn(c, c.source_op(), "", weights, in.x);
  weights.finish();
  in.to_onnx(c, rnn, rnn.state_count());
  const Run result = run(c, rnn, in.x, in.mask, in.initial);
  // Keras leaves the outputs in the order in which it made them.
  Values outputs{rnn.returns_sequences
                     ? rnn.from_onnx(c, rnn.goes_backwards ? reversed(c, result.sequence) : result.sequence)
                     : rnn.state_from_onnx(c, result.last)};
  if (rnn.returns_state) {
    for (Value* state : result.states) outputs.push_back(rnn.state_from_onnx(c, state));
  }
  return outputs;
}

Values merged(Context& c, const std::string& mode, Value* forward, Value* backward) {
  if (mode.empty()) return {forward, backward};
  if (mode == "concat") return {c.concat({forward, backward}, -1)};
  if (mode == "mul") return {c.mul(forward, backward)};
  Value* sum = c.add(forward, backward);
  return {mode == "ave" ? c.div(sum, c.scalar_like(sum, 2)) : sum};
}

Outputs bidirectional(Context& c) {
  const std::string mode = c.choice_attr("merge_mode", {"", "concat", "sum", "mul", "ave"});
  Operands in(c);
  Weights weights(c);
  const std::string other = c.has_attr("backward_layer") ? "backward_layer" : "layer";
  Rnn forward(c, c.text_attr("layer"), "layer.", weights, in.x);
  Rnn backward(c, c.text_attr(other), other + '.', weights, in.x);
  weights.finish();
  if (other == "layer") backward.goes_backwards = !forward.goes_backwards;
  forward.zeroes_masked = backward.zeroes_masked = forward.returns_sequences;
  const size_t count = forward.state_count();
  in.to_onnx(c, forward, count + backward.state_count());

  const std::vector<const Cell*> both{forward.cells.data(), backward.cells.data()};
  const bool is_plain = in.mask == nullptr && forward.cells.size() == 1 && backward.cells.size() == 1 &&
                        !forward.goes_backwards && backward.goes_backwards;
  std::array<Run, 2> runs;
  Value* joined = nullptr;
  if (const auto options = is_plain ? native_options(c, both) : std::nullopt) {
    const Values outputs = native_layer(c, both, in.x, in.initial, *options);
    const Values halves = c.split_evenly(joined = outputs[0], 2, 2);
    for (const int64_t i : {0, 1}) {
      for (size_t k = 1; k < outputs.size(); ++k) runs[i].states.push_back(c.gather(outputs[k], c.integer(i)));
      runs[i].sequence = halves[i];
      runs[i].last = runs[i].states[0];
    }
  } else {
    const auto middle = in.initial.begin() + (in.initial.empty() ? 0 : count);
    runs = {run(c, forward, in.x, in.mask, {in.initial.begin(), middle}),
            run(c, backward, in.x, in.mask, {middle, in.initial.end()})};
    // Keras turns the second layer's outputs round, whichever way that went.
    if (forward.goes_backwards) runs[0].sequence = reversed(c, runs[0].sequence);
    if (!backward.goes_backwards) runs[1].sequence = reversed(c, runs[1].sequence);
  }
  const auto output = [&](const Run& side) {
    return forward.returns_sequences ? forward.from_onnx(c, side.sequence) : forward.state_from_onnx(c, side.last);
  };
  Values outputs = joined != nullptr && forward.returns_sequences && mode == "concat"
                       ? Values{forward.from_onnx(c, joined)}
                       : merged(c, mode, output(runs[0]), output(runs[1]));
  for (const Run& side : runs) {
    if (forward.returns_state) {
      for (Value* state : side.states) outputs.push_back(forward.state_from_onnx(c, state));
    }
  }
  return outputs;
}

}  // namespace

Family recurrent_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Bidirectional", bidirectional},
      {"ConvLSTM1D", recurrent},
      {"ConvLSTM2D", recurrent},
      {"ConvLSTM3D", recurrent},
      {"CuDNNGRU", recurrent},
      {"CuDNNLSTM", recurrent},
      {"GRU", recurrent},
      {"LSTM", recurrent},
      {"RNN", recurrent},
      {"SimpleRNN", recurrent},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
