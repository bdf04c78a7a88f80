#include "passes/rewrites/cells.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "builder/tensors.hpp"

namespace netgraft {
namespace {

/// The sums of a cell are a few nodes deep. A bound keeps a shared subexpression from being visited without end.
constexpr int kMostVisits = 256;

/// Some columns of a matrix.
struct Columns {
  Value* matrix;
  int64_t first;
  int64_t count;

  Columns of(Value* other) const { return {other, first, count}; }
  const Node* node(std::string_view op) const { return matrix->produced_by(op); }
  bool operator==(const Columns&) const = default;
};

std::optional<int64_t> width_of(const Value* x) {
  return x->has_rank() && x->rank() == 2 && x->dtype() == DType::Float32 ? x->dim(1).constant() : std::nullopt;
}

/// Where the columns are computed, past what only cuts them out.
Columns traced(Columns part) {
  while (const Node* node = part.matrix->producer()) {
    const auto width = node->input(0) != nullptr ? width_of(node->input(0)) : std::nullopt;
    if (!width) break;
    if (node->is("Split") && normalize_axis(node->attributes.integer("axis", 0), 2) == 1) {
      if (!std::ranges::all_of(node->outputs(), [](const Value* y) { return width_of(y).has_value(); })) break;
      for (size_t i = 0; i < part.matrix->index(); ++i) part.first += node->output(i)->dim(1).value();
    } else if (const auto ranges = node->is("Slice") ? slice_ranges(*node) : std::nullopt) {
      if (ranges->size() != 1 || normalize_axis(ranges->front().axis, 2) != 1 || ranges->front().step != 1) break;
      const auto first = resolve(ranges->front(), *width).first.constant();
      if (!first) break;
      part.first += *first;
    } else {
      break;
    }
    part.matrix = node->input(0);
  }
  return part;
}

/// The same columns of both operands, in both orders. A constant may broadcast.
std::vector<std::pair<Columns, Columns>> operands(Columns part, std::string_view op) {
  const Node* node = part.node(op);
  const auto fits = [&](const Value* x) { return x->constant || width_of(x) == width_of(part.matrix); };
  if (node == nullptr || !width_of(part.matrix) || !std::ranges::all_of(node->inputs(), fits)) return {};
  const Columns left = traced(part.of(node->input(0)));
  const Columns right = traced(part.of(node->input(1)));
  return {{left, right}, {right, left}};
}

struct Activation {
  std::string op;
  Reals alpha;
  Reals beta;
  bool operator==(const Activation&) const = default;
};

/// bias + sum of x @ weights + sum of x * scales + product, where the product is of two tensors.
struct Sum {
  std::map<Value*, Value*> weights;
  std::map<Value*, Value*> scales;
  Value* bias = nullptr;
  std::optional<Columns> product;
};

struct Gate {
  Activation activation;
  Sum sum;
};

class Matcher {
 public:
  Matcher(Builder& b, const TimeStep& step, size_t slot, int64_t width)
      : b_(b), step_(step), state_(step.before[slot]), width_(width), result_(whole(step.after[slot])) {}

  std::optional<Cell> simple() {
    const auto gate = gate_at(result_);
    return gate ? assemble("RNN", {*gate}, {gate->activation}) : std::nullopt;
  }

  /// c = f * c + i * g, and h = o * activation(c)
  std::optional<Cell> lstm() {
    for (const auto& [output, squashed] : operands(result_, "Mul")) {
      const auto last = activation_at(squashed);
      if (!last) continue;
      const auto memory = std::ranges::find(step_.after, squashed.matrix->producer()->input(0));
      if (memory == step_.after.end() || width_of(*memory) != width_) continue;
      const auto slot = static_cast<size_t>(memory - step_.after.begin());
      for (const auto& [kept, added] : operands(whole(*memory), "Add")) {
        const auto forget = factor_of(kept, whole(step_.before[slot]));
        if (!forget) continue;
        for (const auto& [input, candidate] : operands(added, "Mul")) {
          if (auto cell = lstm_from({input, output, *forget, candidate}, *last, slot)) return cell;
        }
      }
    }
    return std::nullopt;
  }

  /// h = z * h + (1 - z) * n
  std::optional<Cell> gru() {
    for (const auto& [kept, added] : operands(result_, "Add")) {
      const auto update = factor_of(kept, whole(state_));
      if (!update) continue;
      for (const auto& [rest, candidate] : operands(added, "Mul")) {
        const auto terms = operands(rest, "Sub");
        if (terms.empty() || constant_scalar(terms[0].first.matrix) != 1 || terms[0].second != *update) continue;
        if (auto cell = gru_from(*update, candidate)) return cell;
      }
    }
    return std::nullopt;
  }

 private:
  Columns whole(Value* x) const { return {x, 0, width_}; }

  static std::optional<Columns> factor_of(Columns product, Columns known) {
    for (const auto& [factor, other] : operands(product, "Mul")) {
      if (other == known) return factor;
    }
    return std::nullopt;
  }

  static std::optional<Activation> activation_at(Columns part) {
    for (const char* op : {"Sigmoid", "Tanh", "Relu"}) {
      if (part.node(op) != nullptr) return Activation{op};
    }
    const Node* hard = part.node("HardSigmoid");
    if (hard == nullptr) return std::nullopt;
    return Activation{hard->op, {hard->attributes.real("alpha", 0.2)}, {hard->attributes.real("beta", 0.5)}};
  }

  std::optional<Gate> gate_at(Columns part) {
    const auto activation = activation_at(part);
    const auto sum = activation ? sum_at(part.of(part.matrix->producer()->input(0))) : std::nullopt;
    return sum ? std::optional(Gate{*activation, *sum}) : std::nullopt;
  }

  std::optional<Sum> sum_at(Columns part) {
    Sum sum;
    visits_ = 0;
    return add(sum, part) ? std::optional(sum) : std::nullopt;
  }

  /// Null unless it is one row, or one number.
  Value* row_at(Columns part) {
    const Tensor& content = part.matrix->constant.value();
    if (content.count() == 1) return b_.op("Expand", {as_scalar(b_, part.matrix), b_.ints({part.count})});
    if (content.count() != content.shape().back()) return nullptr;
    return b_.slice(flattened(b_, part.matrix), 0, part.first, part.first + part.count);
  }

  void accumulate(Value*& total, Value* term) { total = total != nullptr ? b_.add(total, term) : term; }

  bool add(Sum& sum, Columns part) {
    part = traced(part);
    if (++visits_ > kMostVisits) return false;
    if (part.matrix->constant) {
      Value* row = row_at(part);
      if (row != nullptr) accumulate(sum.bias, row);
      return row != nullptr;
    }
    if (const auto terms = operands(part, "Add"); !terms.empty())
      return add(sum, terms[0].first) && add(sum, terms[0].second);
    for (const auto& [x, scale] : operands(part, "Mul")) {
      if (!scale.matrix->constant) continue;
      Value* row = x == whole(x.matrix) ? row_at(scale) : nullptr;
      return row != nullptr && sum.scales.emplace(x.matrix, row).second;
    }
    if (part.node("Mul") != nullptr) return !std::exchange(sum.product, part).has_value();
    return (part.node("MatMul") != nullptr || part.node("Gemm") != nullptr) && add_product(sum, part);
  }

  bool add_product(Sum& sum, Columns part) {
    const Node& node = *part.matrix->producer();
    const Attributes& attributes = node.attributes;
    Value* weights = node.input(1);
    if (!weights->constant || !width_of(weights) || !width_of(node.input(0)) || attributes.flag("transA") ||
        attributes.real("alpha", 1) != 1 || attributes.real("beta", 1) != 1) {
      return false;
    }
    if (Value* addend = node.input(2)) {
      if ((!addend->constant && width_of(addend) != width_of(part.matrix)) || !add(sum, part.of(addend))) return false;
    }
    if (!attributes.flag("transB")) weights = b_.transpose(weights, {1, 0});
    weights = b_.slice(weights, 0, part.first, part.first + part.count);
    const Node* concat = node.input(0)->produced_by("Concat");
    const bool is_joined = concat != nullptr && normalize_axis(concat->attributes.integer("axis"), 2) == 1;
    int64_t first = 0;
    for (Value* x : is_joined ? concat->inputs() : Values{node.input(0)}) {
      const auto width = width_of(x);
      if (!width) return false;
      accumulate(sum.weights[x], b_.slice(weights, 1, first, first + *width));
      first += *width;
    }
    return true;
  }

  /// In ONNX's order: input, output, forget, cell.
  std::optional<Cell> lstm_from(const std::array<Columns, 4>& parts, const Activation& last, size_t memory) {
    std::vector<Gate> gates;
    for (const Columns part : parts) {
      const auto gate = gate_at(part);
      if (!gate) return std::nullopt;
      gates.push_back(*gate);
    }
    if (gates[0].activation != gates[1].activation || gates[0].activation != gates[2].activation) return std::nullopt;
    Values peepholes;
    for (size_t i = 0; i < 3; ++i) {
      if (auto entry = gates[i].sum.scales.extract((i == 1 ? step_.after : step_.before)[memory]))
        peepholes.push_back(entry.mapped());
    }
    auto cell = assemble("LSTM", gates, {gates[0].activation, gates[3].activation, last});
    if (!cell || peepholes.size() % 3 != 0) return std::nullopt;
    cell->memory = memory;
    if (!peepholes.empty()) cell->peepholes = b_.unsqueeze(b_.concat(peepholes, 0), {0});
    return cell;
  }

  /// The reset gate scales the state either before its product with the weights, or after that and a bias.
  std::optional<Cell> gru_from(Columns update, Columns candidate) {
    const auto z = gate_at(update);
    const auto n = gate_at(candidate);
    if (!z || !n) return std::nullopt;
    const auto finish = [&](Columns reset, const Gate& plain, Value* state_bias) -> std::optional<Cell> {
      const auto r = gate_at(reset);
      if (!r || r->activation != z->activation) return std::nullopt;
      return assemble("GRU", {*z, *r, plain}, {z->activation, plain.activation}, state_bias);
    };
    if (n->sum.weights.contains(state_)) return std::nullopt;
    for (const auto& [x, weights] : n->sum.weights) {
      const auto reset = width_of(x) == width_ ? factor_of(whole(x), whole(state_)) : std::nullopt;
      if (!reset) continue;
      Gate plain = *n;
      plain.sum.weights.erase(x);
      plain.sum.weights[state_] = weights;
      return finish(*reset, plain, nullptr);
    }
    if (!n->sum.product) return std::nullopt;
    for (const auto& [reset, scaled] : operands(*n->sum.product, "Mul")) {
      const auto inner = sum_at(scaled);
      if (!inner || inner->product || !inner->scales.empty() || inner->weights.size() != 1 ||
          !inner->weights.contains(state_))
        continue;
      Gate plain = *n;
      plain.sum.product.reset();
      plain.sum.weights[state_] = inner->weights.at(state_);
      auto cell = finish(reset, plain, inner->bias);
      if (cell) cell->attributes.set({"linear_before_reset", 1});
      return cell;
    }
    return std::nullopt;
  }

  /// `last_state_bias` is that of the last gate.
  std::optional<Cell> assemble(std::string_view op, const std::vector<Gate>& gates,
                               const std::vector<Activation>& activations, Value* last_state_bias = nullptr) {
    const auto input = std::ranges::find_if(step_.inputs, [&](Value* x) { return gates[0].sum.weights.contains(x); });
    if (input == step_.inputs.end()) return std::nullopt;
    Value* zeros = b_.fill(b_.ints({width_}), b_.scalar(DType::Float32, 0));
    Values input_weights;
    Values state_weights;
    Values biases;
    for (const auto& [activation, sum] : gates) {
      if (sum.product || !sum.scales.empty() || sum.weights.size() != 2 || !sum.weights.contains(*input) ||
          !sum.weights.contains(state_)) {
        return std::nullopt;
      }
      input_weights.push_back(sum.weights.at(*input));
      state_weights.push_back(sum.weights.at(state_));
      biases.push_back(sum.bias != nullptr ? sum.bias : zeros);
    }
    biases.resize(2 * gates.size(), zeros);
    if (last_state_bias != nullptr) biases.back() = last_state_bias;
    const auto stacked = [&](const Values& parts) { return b_.unsqueeze(b_.concat(parts, 0), {0}); };
    Cell cell{
        op, {{"hidden_size", width_}}, *input, {}, stacked(input_weights), stacked(state_weights), stacked(biases)};

    Strings names;
    Reals alphas;
    Reals betas;
    for (const Activation& activation : activations) {
      names.push_back(activation.op);
      std::ranges::copy(activation.alpha, std::back_inserter(alphas));
      std::ranges::copy(activation.beta, std::back_inserter(betas));
    }
    const Strings usual = op == "LSTM"  ? Strings{"Sigmoid", "Tanh", "Tanh"}
                          : op == "GRU" ? Strings{"Sigmoid", "Tanh"}
                                        : Strings{"Tanh"};
    if (names != usual) cell.attributes.set({"activations", names});
    if (!alphas.empty()) cell.attributes.set({"activation_alpha", alphas});
    if (!betas.empty()) cell.attributes.set({"activation_beta", betas});
    return cell;
  }

  Builder& b_;
  const TimeStep& step_;
  Value* state_;
  int64_t width_;
  Columns result_;
  int visits_ = 0;
};

}  // namespace

std::optional<Cell> cell_of(Builder& b, const TimeStep& step, size_t slot) {
  const auto width = width_of(step.before[slot]);
  if (!width || width != width_of(step.after[slot])) return std::nullopt;
  Matcher matcher(b, step, slot, *width);
  return matcher.lstm().or_else([&] { return matcher.gru(); }).or_else([&] { return matcher.simple(); });
}

}  // namespace netgraft
