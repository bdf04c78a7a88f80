// LSTM, GRU and RNN, one direction at a time.
#include "backend/spellings.hpp"
#include "builder/control_flow.hpp"
#include "builder/slicing.hpp"

namespace netgraft::spellings {
namespace {

/// `driven` is the input's share of the gates.
Values next_states(const Mapping& c, Builder& b, const Direction& d, Value* driven, const Values& states) {
  const auto activated = [&](size_t which, Value* x, bool is_gate = true) {
    if (is_gate && c.attributes.has("clip")) x = clipped(b, x, -c.attributes.real("clip"), c.attributes.real("clip"));
    return b.op(d.activations.at(which), {x}, d.parameters.at(which));
  };
  const auto recurring = [&](Value* h) { return b.op("Gemm", {h, d.state_weights, d.biases[1]}, {{"transB", 1}}); };
  Value* h = states[0];
  if (c.node.op == "RNN") return {activated(0, b.add(driven, recurring(h)))};
  if (c.node.op == "GRU") {
    const Values from_input = b.split_evenly(driven, 1, 3);
    const Values from_state = b.split_evenly(recurring(h), 1, 3);
    Value* update = activated(0, b.add(from_input[0], from_state[0]));
    Value* reset = activated(0, b.add(from_input[1], from_state[1]));
    Value* remembered = c.attributes.flag("linear_before_reset") ? b.mul(reset, from_state[2])
                                                                 : b.split_evenly(recurring(b.mul(reset, h)), 1, 3)[2];
    Value* candidate = activated(1, b.add(from_input[2], remembered));
    return {b.add(candidate, b.mul(update, b.sub(h, candidate)))};
  }
  const Values gates = b.split_evenly(b.add(driven, recurring(h)), 1, 4);
  const auto gate = [&](size_t which, Value* cell) {
    return activated(0, d.peepholes == nullptr
                            ? gates[which]
                            : b.add(gates[which], b.mul(cell, b.split_evenly(d.peepholes, 0, 3)[which])));
  };
  Value* cell =
      sum_of(b, {b.mul(gate(2, states[1]), states[1]), b.op("Mul", {gate(0, states[1]), activated(1, gates[3])})});
  return {b.op("Mul", {gate(1, cell), activated(2, cell, false)}), cell};
}

/// A few steps are written out.
Values as_loop(Mapping& c, Value* x, const Direction& d) {
  Value* driven = c.add(c.op("MatMul", {x, c.transpose(d.input_weights, {1, 0})}), d.biases[0]);
  Value* count = size_of(c, x, 0);
  Value* lengths = c.node.input(4) != nullptr ? c.unsqueeze(c.cast(c.input(4), DType::Int64), {1}) : nullptr;
  // The outputs grow from a spare row.
  Values initial{c.integer(0), c.unsqueeze(d.states[0], {0})};
  initial.insert(initial.end(), d.states.begin(), d.states.end());
  const auto is_unfinished = [&](Builder& b, const Values& state) { return b.op("Less", {state[0], count}); };
  Value* newest = nullptr;
  const auto step = [&](Builder& b, Values state) {
    Value* next = b.add(state[0], b.integer(1));
    Value* time = d.is_reversed ? b.sub(count, next) : state[0];
    const Values fresh = next_states(c, b, d, b.gather(driven, time), {state.begin() + 2, state.end()});
    const auto if_running = [&](Value* value, Value* otherwise) {
      return lengths != nullptr ? b.where(b.op("Less", {time, lengths}), value, otherwise) : value;
    };
    for (size_t i = 0; i < fresh.size(); ++i)
      state[2 + i] = reshape_to(b, if_running(fresh[i], state[2 + i]), b.shape_of(d.states[i]));
    newest = b.unsqueeze(if_running(state[2], b.scalar_like(x, 0)), {0});
    state[1] = b.concat({state[1], newest}, 0);
    state[0] = next;
    return state;
  };
  const int64_t steps = x->dim(0).constant().value_or(0);
  if (steps > 0 && steps <= c.rules.most_unrolled_steps) {
    Values outputs;
    for (Values state = initial;; state[1] = initial[1]) {
      state = step(c, state);
      outputs.insert(d.is_reversed ? outputs.begin() : outputs.end(), newest);
      if (std::ssize(outputs) < steps) continue;
      state[1] = c.concat(outputs, 0);
      return {state.begin() + 1, state.end()};
    }
  }
  Values results = while_loop(c, initial, is_unfinished, step);
  results.erase(results.begin());
  results[0] = d.is_reversed ? c.slice(results[0], {{0, -1, 0, -1}}) : c.slice(results[0], 0, 1);
  return results;
}

/// For the activations of all directions. Each takes the next alpha and beta, if it has any.
std::vector<Attributes> activation_parameters(const Mapping& c, size_t count) {
  const auto listed = [&](const char* name) { return c.attributes.has(name) ? c.attributes.reals(name) : Reals(); };
  const Reals alphas = listed("activation_alpha");
  const Reals betas = listed("activation_beta");
  size_t next_alpha = 0;
  size_t next_beta = 0;
  std::vector<Attributes> parameters(count);
  for (size_t i = 0; i < count && c.attributes.has("activations"); ++i) {
    const std::string name = c.attributes.strings("activations").at(i);
    require(name != "Affine" && name != "ScaledTanh", "the activation {} is not supported", name);
    const bool has_alpha = name == "HardSigmoid" || name == "LeakyRelu" || name == "Elu" || name == "ThresholdedRelu";
    if (has_alpha && next_alpha < alphas.size()) parameters[i].set({"alpha", alphas[next_alpha++]});
    if (name == "HardSigmoid" && next_beta < betas.size()) parameters[i].set({"beta", betas[next_beta++]});
  }
  require(next_alpha == alphas.size() && next_beta == betas.size(), "it has more parameters than its activations take");
  return parameters;
}

Outputs without_layers(Mapping& c) { return recurrent(c, nullptr); }

}  // namespace

Strings usual_activations(const std::string& op) {
  return op == "LSTM" ? Strings{"Sigmoid", "Tanh", "Tanh"} : op == "GRU" ? Strings{"Sigmoid", "Tanh"} : Strings{"Tanh"};
}

Outputs recurrent(Mapping& c, Values (*as_layer)(Mapping&, Value* x, const Direction&)) {
  require(!c.attributes.flag("input_forget"), "coupled gates are not supported");
  const bool is_batch_first = c.attributes.flag("layout");
  const auto time_first = [&](Value* x) { return is_batch_first ? c.transpose(x, {1, 0, 2}) : x; };
  Value* x = time_first(c.input());
  const std::string way = c.attributes.text("direction", "forward");
  const size_t state_count = c.node.op == "LSTM" ? 2 : 1;
  std::vector<Values> parts(1 + state_count);
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t each = std::ssize(usual_activations(c.node.op));
  const std::vector<Attributes> parameters = activation_parameters(c, directions * each);
  for (int64_t index = 0; index < directions; ++index) {
    const auto own = [&](size_t input, bool is_state = false) {
      return c.node.input(input) == nullptr
                 ? nullptr
                 : c.gather(is_state ? time_first(c.input(input)) : c.input(input), c.integer(index));
    };
    Direction d{.input_weights = own(1),
                .state_weights = own(2),
                .peepholes = own(7),
                .activations = usual_activations(c.node.op),
                .is_reversed = way == "reverse" || index == 1,
                .parameters = {parameters.begin() + (index * each), parameters.begin() + ((index + 1) * each)}};
    Value* zero = c.scalar_like(x, 0);
    d.biases = c.node.input(3) != nullptr ? c.split_evenly(own(3), 0, 2)
                                          : Values(2, c.fill(c.sizes_of(d.state_weights, {0}), zero));
    for (size_t i = 0; i < state_count; ++i) {
      d.states.push_back(c.node.input(5 + i) != nullptr
                             ? own(5 + i, true)
                             : c.fill(c.concat({c.sizes_of(x, {1}), c.sizes_of(d.state_weights, {1})}, 0), zero));
    }
    if (c.attributes.has("activations")) {
      for (size_t i = 0; i < d.activations.size(); ++i)
        d.activations[i] = c.attributes.strings("activations").at((index * d.activations.size()) + i);
    }
    Values results = as_layer != nullptr ? as_layer(c, x, d) : Values();
    if (results.empty()) results = as_loop(c, x, d);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(c.unsqueeze(results[i], {i == 0 ? 1 : 0}));
  }
  Values results{c.concat(parts[0], 1)};
  if (is_batch_first) results[0] = c.transpose(results[0], {2, 0, 1, 3});
  for (size_t i = 1; i < parts.size(); ++i) results.push_back(time_first(c.concat(parts[i], 0)));
  return results;
}

Mappers recurrent_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({{"GRU LSTM RNN", without_layers}});
  return kMappers;
}

}  // namespace netgraft::spellings
