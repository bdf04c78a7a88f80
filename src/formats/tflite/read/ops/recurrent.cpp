// The fused recurrent layers. Each gives its results, and then the new value of each operand that is state.
#include "formats/tflite/read/ops/recurrent.hpp"

#include <array>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/recurrent.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"

namespace netgraft::tflite {

Value* times_weights(Call& call, Value* x, size_t index) {
  return call.c.op("MatMul", {x, call.transposed(index, {1, 0})});
}

Value* state_of(Call& call, size_t index, Value* sequence, int64_t width) {
  Context& c = call.c;
  Value* shape = c.concat({c.sizes_of(sequence, {1}), c.ints({width})}, 0);
  const auto scales = call.input_scales(index);
  const auto start = c.input(index)->constant ? c.input(index)->constant->uniform_value() : std::nullopt;
  const double zero = scales && is_integer(c.input(index)->dtype()) ? scales->zero_points.reals().at(0) : 0;
  return start == zero ? c.fill(shape, c.real(0)) : reshape_to(c, call.real(index), shape);
}

Values scan_steps(Builder& b, Value* terms, bool is_backward, const Values& state, const RecurrentCell& cell) {
  if (terms->dim(0) == 1) {
    Values results = cell(b, b.squeeze(terms, {0}), state);
    results.insert(results.begin(), b.unsqueeze(results[0], {0}));
    return results;
  }
  const auto in_order = [&](Value* x) { return is_backward ? b.slice(x, {{0, -1, INT64_MIN, -1}}) : x; };
  Value* ordered = in_order(terms);
  Values results = iterate(b, size_of(b, terms, 0), state, {}, [&](Builder& inner, Value* step, const Values& before) {
    Values after = cell(inner, inner.gather(ordered, step), before);
    after.push_back(after[0]);
    return after;
  });
  results.back() = in_order(results.back());
  std::ranges::rotate(results, results.end() - 1);
  return results;
}

namespace {

Value* activated(Builder& b, Value* x, Activation kind) {
  require(kind != Activation::SignBit, "the activation SIGN_BIT is not supported");
  if (kind == Activation::Tanh || kind == Activation::Relu)
    return b.op(kind == Activation::Tanh ? "Tanh" : "Relu", {x});
  if (kind == Activation::None) return x;
  return kind == Activation::Relu6 ? clipped(b, x, 0, 6) : clipped(b, x, -1, 1);
}

Value* as_stored(Call& call, Value* state, size_t index) {
  return call.c.input(index)->rank() == 2 ? state : flattened(call.c, state);
}

/// `x` is [time, batch, width], and so is `second` unless it is null. Gives what scan_steps() does.
using Layer = Values (*)(Call&, Value* x, Value* second, const Direction&);

Values fused(Builder& b, Recurrence cell, Value* x, const RecurrentWeights& weights, Values state, bool is_backward) {
  for (Value*& part : state) part = b.unsqueeze(part, {0});
  Values results = recurrent_layer(b, cell, x, {&weights, 1}, state, nullptr,
                                   is_backward ? Attributes{{"direction", std::string("reverse")}} : Attributes());
  for (Value*& part : results | std::views::drop(1)) part = b.squeeze(part, {0});
  return results;
}

Values rnn_layer(Call& call, Value* x, Value* second, const Direction& direction) {
  Context& c = call.c;
  const size_t first = direction.weights;
  const Activation kind = call.activation();
  Value* state = state_of(call, direction.state, x, c.input(first)->dim(0).value());
  Value* bias = call.real(first + 2);
  if (second == nullptr && x->dim(0) != 1 && (kind == Activation::Tanh || kind == Activation::Relu)) {
    const RecurrentWeights weights{call.real(first), call.real(first + 1), bias, c.fill(c.shape_of(bias), c.real(0))};
    return fused(c, kind == Activation::Tanh ? Recurrence::Tanh : Recurrence::Relu, x, weights, {state},
                 direction.is_backward);
  }
  Value* terms = c.add(times_weights(call, x, first), bias);
  if (second != nullptr) terms = c.add(terms, times_weights(call, second, *direction.second_weights));
  Value* recurrent = call.transposed(first + 1, {1, 0});
  return scan_steps(c, terms, direction.is_backward, {state}, [&](Builder& b, Value* own, const Values& before) {
    return Values{activated(b, b.add(own, b.op("MatMul", {before[0], recurrent})), kind)};
  });
}

class Lstm : LstmOperands {
 public:
  Lstm(Call& call, const Direction& direction)
      : call_(call), c_(call.c), direction_(direction), first_gate_(call.has(direction.weights) ? 0 : 1) {}

  Values run(Value* x, Value* second) {
    const int64_t cells = c_.input(at(kInputWeights + 3))->dim(0).value();
    const int64_t width = call_.has(at(kProjection)) ? c_.input(at(kProjection))->dim(0).value() : cells;
    const Values state{state_of(call_, direction_.state, x, width), state_of(call_, direction_.state + 1, x, cells)};
    Value* biases = joined(at(kBiases));
    if (second == nullptr && is_plain(x, state[1])) {
      const RecurrentWeights weights{joined(at(kInputWeights)), joined(at(kRecurrentWeights)), biases,
                                     c_.fill(c_.shape_of(biases), c_.real(0))};
      return fused(c_, Recurrence::Lstm, x, weights, state, direction_.is_backward);
    }

    Value* terms = c_.op("MatMul", {x, swapped(c_, joined(at(kInputWeights)), 0, 1)});
    if (second != nullptr)
      terms = c_.add(terms, c_.op("MatMul", {second, swapped(c_, joined(*direction_.second_weights), 0, 1)}));
    if (!is_normalized()) terms = c_.add(terms, biases);
    recurrent_ = is_diagonal_ ? joined(at(kRecurrentWeights)) : swapped(c_, joined(at(kRecurrentWeights)), 0, 1);
    for (size_t gate = first_gate_; gate < 4; ++gate) {
      if (gate != 2) peepholes_[gate] = call_.optional_real(at(kPeepholes + std::min<size_t>(gate, 2)));
      if (is_normalized()) norms_[gate] = {call_.real(kNorms + gate), call_.real(at(kBiases + gate))};
    }
    if (call_.has(at(kProjection)))
      projection_ = {call_.transposed(at(kProjection), {1, 0}), call_.optional_real(at(kProjection + 1))};
    Values results = scan_steps(c_, terms, direction_.is_backward, state,
                                [&](Builder& b, Value* own, const Values& before) { return step(b, own, before); });
    // An integer kernel copies the codes of the state, and converters don't always give the two one scale.
    if (of_state_ && call_.output_scales(0))
      results[0] = Call::reinterpreted(c_, results[0], *of_state_, *call_.output_scales(0));
    return results;
  }

 private:
  size_t at(size_t offset) const { return direction_.weights + offset; }
  bool is_normalized() const { return !direction_.second_weights && call_.has(kNorms + 1); }

  Value* joined(size_t first) {
    Values parts;
    for (size_t gate = first_gate_; gate < 4; ++gate) parts.push_back(call_.real(first + gate));
    return c_.concat(parts, 0);
  }

  /// Whether ONNX's operator computes it. A cell that starts at 0 grows by at most 1 in a step.
  bool is_plain(const Value* x, const Value* cells) const {
    const Node* filled = cells->produced_by("ConstantOfShape");
    const bool starts_empty = filled != nullptr || (cells->constant && cells->constant->uniform_value() == 0);
    const bool never_clips =
        cell_clip_ <= 0 ||
        (starts_empty && static_cast<double>(x->dim(0).constant().value_or(INT64_MAX)) <= cell_clip_);
    return never_clips && first_gate_ == 0 && kind_ == Activation::Tanh && !is_diagonal_ && !is_normalized() &&
           !call_.has(at(kPeepholes + 2)) && !call_.has(at(kProjection)) && !of_state_;
  }

  Values step(Builder& b, Value* terms, const Values& before) const {
    const auto count = static_cast<int64_t>(4 - first_gate_);
    Value* fed_back = is_diagonal_ ? b.mul(b.op("Tile", {before[0], b.ints({1, count})}), recurrent_)
                                   : b.op("MatMul", {before[0], recurrent_});
    const Values sums = b.split_evenly(b.add(terms, fed_back), 1, count);
    const auto gate = [&](size_t index, Value* cells) {
      Value* sum = sums[index - first_gate_];
      if (peepholes_[index] != nullptr) sum = b.add(sum, b.mul(cells, peepholes_[index]));
      if (const auto [scale, bias] = norms_[index]; scale != nullptr)
        sum = b.add(b.mul(standardized(b, sum, {1}, 1e-8), scale), bias);
      return index == 2 ? activated(b, sum, kind_) : b.op("Sigmoid", {sum});
    };
    Value* forget = gate(1, before[1]);
    Value* input = first_gate_ == 0 ? gate(0, before[1]) : b.sub(b.real(1), forget);
    Value* cells = b.op("Add", {b.mul(forget, before[1]), b.mul(input, gate(2, before[1]))});
    if (cell_clip_ > 0) cells = clipped(b, cells, -cell_clip_, cell_clip_);
    cells = call_.rounded(b, cells, direction_.next_state + 1);
    Value* y = b.op("Mul", {gate(3, cells), activated(b, cells, kind_)});
    if (const auto [weights, bias] = projection_; weights != nullptr) {
      y = b.op("MatMul", {y, weights});
      if (bias != nullptr) y = b.add(y, bias);
      if (projection_clip_ > 0) y = clipped(b, y, -projection_clip_, projection_clip_);
    } else if (of_state_ && call_.hidden_scales()) {
      y = Call::reinterpreted(b, y, *call_.hidden_scales(), *of_state_);
    }
    return {call_.rounded(b, y, direction_.next_state), cells};
  }

  Call& call_;
  Context& c_;
  Direction direction_;
  size_t first_gate_;
  std::optional<Scales> of_state_ = call_.output_scales(direction_.next_state);
  Activation kind_ = call_.activation();
  double cell_clip_ = c_.real_attr("cell_clip", 0);
  double projection_clip_ = c_.real_attr("proj_clip", 0);
  bool is_diagonal_ = c_.flag("diagonal_recurrent_tensors");
  Value* recurrent_ = nullptr;
  std::array<Value*, 4> peepholes_{};
  std::array<std::pair<Value*, Value*>, 4> norms_{};
  std::pair<Value*, Value*> projection_{};
};

Values lstm_layer(Call& call, Value* x, Value* second, const Direction& direction) {
  if (second == nullptr && has_integer_cells(call, direction)) return integer_lstm(call, x, direction);
  return Lstm(call, direction).run(x, second);
}

Value* by_time(Builder& b, Value* x, bool is_time_major) { return is_time_major ? x : b.transpose(x, {1, 0, 2}); }

void store_state(Call& call, Values& results, const Direction& direction) {
  for (size_t i = 1; i < results.size(); ++i) results[i] = as_stored(call, results[i], direction.state + i - 1);
}

/// `state` is the first operand that is state.
template <Layer layer, size_t state>
Outputs one_step(Call& call) {
  const Direction direction{.weights = 1, .state = state, .next_state = 1};
  Values results = layer(call, call.c.unsqueeze(call.real(0), {0}), nullptr, direction);
  results[0] = call.c.squeeze(results[0], {0});
  store_state(call, results, direction);
  return results;
}

template <Layer layer, size_t state>
Outputs sequence(Call& call) {
  const bool is_time_major = call.c.flag("time_major");
  const Direction direction{.weights = 1, .state = state, .next_state = 1};
  Values results = layer(call, by_time(call.c, call.real(0), is_time_major), nullptr, direction);
  results[0] = by_time(call.c, results[0], is_time_major);
  store_state(call, results, direction);
  return results;
}

/// A second input goes to both directions if there are weights for it, and otherwise is the backward one's only input.
Values both_ways(Call& call, Layer layer, bool is_time_major, size_t second_input, std::array<Direction, 2> directions,
                 bool has_second_weights) {
  Context& c = call.c;
  const bool merges = c.flag("merge_outputs");
  Value* x = by_time(c, call.real(0), is_time_major);
  Value* second = call.has(second_input) ? by_time(c, call.real(second_input), is_time_major) : nullptr;
  Values outputs;
  Values states;
  for (Direction& direction : directions) {
    direction.next_state = (merges ? 1 : 2) + states.size();
    const bool takes_second_alone = direction.is_backward && second != nullptr && !has_second_weights;
    Values results = layer(call, takes_second_alone ? second : x, has_second_weights ? second : nullptr, direction);
    store_state(call, results, direction);
    outputs.push_back(by_time(c, results[0], is_time_major));
    states.insert(states.end(), results.begin() + 1, results.end());
  }
  if (merges) outputs = {c.concat(outputs, 2)};
  outputs.insert(outputs.end(), states.begin(), states.end());
  return outputs;
}

Outputs bidirectional_rnn(Call& call) {
  require(!call.has(9) || call.has(10) || call.c.flag("time_major"),
          "its backward direction has an input of its own, which LiteRT's kernels ignore unless time comes first");
  const Direction forward{.weights = 1, .state = 4, .second_weights = 10};
  const Direction backward{.weights = 5, .state = 8, .second_weights = 11, .is_backward = true};
  return both_ways(call, rnn_layer, call.c.flag("time_major"), 9, {forward, backward}, call.has(10));
}

Outputs bidirectional_lstm(Call& call) {
  const Direction forward{.weights = 1, .state = 35, .second_weights = 40};
  const Direction backward{.weights = 18, .state = 37, .second_weights = 44, .is_backward = true};
  return both_ways(call, lstm_layer, call.c.flag("time_major", true), 39, {forward, backward}, call.has(41));
}

/// The basic kernel takes the input, the last result, one matrix, its bias and the cells, and gives its inner tensors
/// too.
Outputs lstm(Call& call) {
  Context& c = call.c;
  if (c.int_attr("kernel_type", 0) == 0) return one_step<lstm_layer, 18>(call);
  require(call.activation() == Activation::Tanh && c.real_attr("cell_clip", 0) == 0 && c.real_attr("proj_clip", 0) == 0,
          "its basic kernel has only tanh, and no clipping");
  Value* joined = c.concat({call.real(0), call.real(1)}, -1);
  Value* sums = c.op("Add", {times_weights(call, joined, 2), call.real(3)});
  const Values gates = c.split_evenly(sums, -1, 4);
  const auto opened = [&](size_t gate, Value* x) { return c.mul(c.op("Sigmoid", {gates[gate]}), x); };
  Value* cells = c.op("Add", {opened(0, c.op("Tanh", {gates[1]})), opened(2, call.real(4))});
  Value* y = opened(3, c.op("Tanh", {cells}));
  return {y, cells, joined, sums, y, cells};
}

/// Each filter remembers its last features, and weighs them.
Outputs svdf(Call& call) {
  Context& c = call.c;
  Value* features = times_weights(call, call.real(0), 1);
  Value* weights = call.transposed(2, {0, 1});
  const int64_t filters = weights->dim(0).value();
  const int64_t memory = weights->dim(1).value();
  const int64_t rank = c.int_attr("rank", 0);
  require(rank > 0 && filters % rank == 0, "its {} filters can't have the rank {}", filters, rank);
  Value* before = c.reshape(state_of(call, 4, c.unsqueeze(features, {0}), filters * memory), Ints{0, filters, memory});
  Value* after = c.concat({c.slice(before, 2, 1), c.unsqueeze(call.rounded(c, features, 1), {2})}, 2);
  Value* y =
      c.reduce("ReduceSum", c.reshape(c.mul(after, weights), Ints{0, filters / rank, rank * memory}), {2}, false);
  if (call.has(3)) y = c.add(y, call.real(3));
  // The integer kernel asks for a Relu, and never applies it.
  const Activation kind = call.activation();
  return {call.input_scales(0) ? y : activated(c, y, kind), c.reshape(after, Ints{0, filters * memory})};
}

}  // namespace

Family recurrent_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BIDIRECTIONAL_SEQUENCE_LSTM", on_reals<bidirectional_lstm>},
      {"BIDIRECTIONAL_SEQUENCE_RNN", on_reals<bidirectional_rnn>},
      {"LSTM", on_reals<lstm>},
      {"RNN", on_reals<one_step<rnn_layer, 4>>},
      {"SVDF", on_reals<svdf>},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", on_reals<sequence<lstm_layer, 18>>},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", on_reals<sequence<rnn_layer, 4>>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
