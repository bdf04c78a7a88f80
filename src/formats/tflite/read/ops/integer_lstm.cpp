// An LSTM that rounds and saturates wherever LiteRT's integer kernel does. Every node then stands between integers, so
// a target can compute it without floats.
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "formats/tflite/read/ops/recurrent.hpp"

namespace netgraft::tflite {
namespace {

Scales fixed_point(int fraction_bits) { return uniform_scales(std::ldexp(1, -fraction_bits), 0, DType::Int16); }

class IntegerLstm : LstmOperands {
 public:
  IntegerLstm(Call& call, const Direction& direction)
      : call_(call), c_(call.c), direction_(direction), first_gate_(call.has(direction.weights) ? 0 : 1) {}

  Values run(Value* x) {
    const int64_t cells = c_.input(at(kInputWeights + 3))->dim(0).value();
    const int64_t width = call_.has(at(kProjection)) ? c_.input(at(kProjection))->dim(0).value() : cells;
    const Values state{call_.quantized(c_, state_of(call_, direction_.state, x, width), of_results_),
                       call_.quantized(c_, state_of(call_, direction_.state + 1, x, cells), of_cells_)};
    Values terms;
    for (size_t gate = first_gate_; gate < 4; ++gate) {
      Value* products = times_weights(call_, x, at(kInputWeights + gate));
      Value* bias = call_.bias(at(kBiases + gate), 0, at(kInputWeights + gate));
      terms.push_back(rounded(c_, c_.op("Add", {products, bias}), of_sums_));
      recurrent_[gate] = call_.transposed(at(kRecurrentWeights + gate), {1, 0});
      if (gate != 2) peepholes_[gate] = call_.optional_real(at(kPeepholes + std::min<size_t>(gate, 2)));
    }
    if (call_.has(at(kProjection)))
      projection_ = {call_.transposed(at(kProjection), {1, 0}), call_.optional_real(at(kProjection + 1))};
    return scan_steps(c_, call_.quantized(c_, c_.concat(terms, 2), of_sums_), direction_.is_backward, state,
                      [&](Builder& b, Value* own, const Values& before) { return step(b, own, before); });
  }

 private:
  size_t at(size_t offset) const { return direction_.weights + offset; }

  Value* rounded(Builder& b, Value* x, const Scales& scales) const {
    return call_.dequantized(b, call_.quantized(b, x, scales), scales);
  }

  Value* product(Builder& b, Value* x, Value* y, const Scales& scales) const {
    return rounded(b, b.op("Mul", {x, y}), scales);
  }

  /// The kernel saturates only the sum. A term with twice its range can still take it from one end to the other.
  Value* accumulated(Builder& b, Value* sum, Value* term) const {
    return rounded(b, b.op("Add", {sum, rounded(b, term, fixed_point(11))}), of_sums_);
  }

  /// The operands and the results are codes.
  Values step(Builder& b, Value* terms, const Values& before) {
    Value* last = call_.dequantized(b, before[0], of_results_);
    Value* cells = call_.dequantized(b, before[1], of_cells_);
    const Values sums = b.split_evenly(call_.dequantized(b, terms, of_sums_), 1, static_cast<int64_t>(4 - first_gate_));
    const auto gate = [&](size_t index) {
      Value* fed_back = b.op("MatMul", {last, recurrent_[index]});
      Value* sum = accumulated(b, sums[index - first_gate_], fed_back);
      if (peepholes_[index] != nullptr) sum = accumulated(b, sum, b.op("Mul", {cells, peepholes_[index]}));
      return rounded(b, b.op(index == 2 ? "Tanh" : "Sigmoid", {sum}), of_gates_);
    };
    Value* forget = gate(1);
    Value* input = first_gate_ == 0 ? gate(0) : complement(b, forget);
    const Values parts{product(b, forget, cells, of_cells_), product(b, input, gate(2), of_cells_)};
    Value* sum = b.op("Add", parts);
    Value* next_cells = call_.quantized(b, cell_clip_ > 0 ? clipped(b, sum, -cell_clip_, cell_clip_) : sum, of_cells_);
    cells = call_.dequantized(b, next_cells, of_cells_);
    Value* squashed = rounded(b, b.op("Tanh", {cells}), of_gates_);
    Value* y = b.op("Mul", {gate(3), squashed});
    const auto [weights, bias] = projection_;
    // These codes become the state and the output, whatever scales those have.
    if (weights == nullptr) return {call_.quantized(b, y, of_hidden_), next_cells};
    y = b.op("MatMul", {rounded(b, y, of_hidden_), weights});
    if (bias != nullptr) y = b.op("Add", {y, bias});
    if (projection_clip_ > 0) y = clipped(b, y, -projection_clip_, projection_clip_);
    return {call_.quantized(b, y, of_results_), next_cells};
  }

  Value* complement(Builder& b, Value* share) const {
    Value* one = call_.dequantized(b, b.scalar(DType::Int16, INT16_MAX), of_gates_);
    return rounded(b, b.op("Sub", {one, share}), of_gates_);
  }

  Call& call_;
  Context& c_;
  Direction direction_;
  size_t first_gate_;
  Scales of_results_ = *call_.input_scales(direction_.state);
  Scales of_hidden_ = *call_.hidden_scales();
  Scales of_cells_ = *call_.input_scales(direction_.state + 1);
  Scales of_sums_ = fixed_point(12);
  Scales of_gates_ = fixed_point(15);
  double cell_clip_ = c_.real_attr("cell_clip", 0);
  double projection_clip_ = c_.real_attr("proj_clip", 0);
  std::array<Value*, 4> recurrent_{};
  std::array<Value*, 4> peepholes_{};
  std::pair<Value*, Value*> projection_{};
};

}  // namespace

bool has_integer_cells(const Call& call, const Direction& direction) {
  const auto of_cells = call.input_scales(direction.state + 1);
  const auto is_like_state = [&](const std::optional<Scales>& scales) {
    return scales && scales->zero_points.dtype() == call.c.input(direction.state)->dtype();
  };
  return !call.is_dequantized() && of_cells && of_cells->zero_points.dtype() == DType::Int16 &&
         is_like_state(call.input_scales(direction.state)) && is_like_state(call.hidden_scales()) &&
         is_like_state(call.output_scales(0)) && !direction.second_weights && !call.has(LstmOperands::kNorms + 1) &&
         !call.c.flag("diagonal_recurrent_tensors");
}

Values integer_lstm(Call& call, Value* x, const Direction& direction) {
  // The kernel has tanh, whatever this says.
  call.activation();
  return IntegerLstm(call, direction).run(x);
}

}  // namespace netgraft::tflite
