// The likeliest path of tags through a conditional random field.
#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

struct Field {
  /// [N, T, K], and [K, K] from each tag to the next.
  Value* emissions;
  Value* transitions;
  /// [K] each, or scalars.
  Value* first_scores;
  Value* last_scores;
  /// int64 [N]
  Value* lengths;
};

/// The scores [N], and the paths [N, T] with zeros after their ends. Of equal tags the first wins.
Values best_paths(Builder& b, const Field& field) {
  require(field.emissions->rank() == 3, "its scores have shape {}", to_string(field.emissions->shape()));
  Value* steps = size_of(b, field.emissions, 1);
  Value* lengths = b.unsqueeze(field.lengths, {1});
  Value* tags = positions(b, size_of(b, field.emissions, 2));
  const auto advance = [&](Builder& inner, Value* time, const Values& state) {
    Value* is_running = inner.op("And", {compare(inner, "Greater", time, 0), inner.op("Less", {time, lengths})});
    Value* ways = inner.add(inner.unsqueeze(state[0], {2}), field.transitions);
    Value* best = inner.add(inner.reduce("ReduceMax", ways, {1}, false), inner.gather(field.emissions, time, 1));
    Value* origins = inner.op("ArgMax", {ways}, {{"axis", 1}, {"keepdims", 0}});
    return Values{inner.where(is_running, best, state[0]), inner.where(is_running, origins, tags)};
  };
  const Values forward =
      iterate(b, steps, {b.add(b.gather(field.emissions, b.integer(0), 1), field.first_scores)}, {}, advance);
  Value* totals = b.add(forward[0], field.last_scores);
  Value* origins = flipped(b, forward[1], {0});
  const auto go_back = [&](Builder& inner, Value* step, const Values& state) {
    return Values{inner.op("GatherElements", {inner.gather(origins, step), state[0]}, {{"axis", 1}}),
                  inner.squeeze(state[0], {1})};
  };
  Value* backward = iterate(b, steps, {b.op("ArgMax", {totals}, {{"axis", 1}})}, {}, go_back)[1];
  Value* paths = b.transpose(flipped(b, backward, {0}), {1, 0});
  return {b.reduce("ReduceMax", totals, {1}, false),
          b.where(b.op("Less", {positions(b, steps), lengths}), paths, b.integer(0))};
}

/// The transitions start with the scores of first and of last tags. Without lengths, all rows are one sequence.
Outputs crf_decoding(Context& c) {
  require(c.optional_input(2) == nullptr, "comparing with labels is not supported");
  Value* table = c.input(1);
  const bool is_padded = c.optional_input(3) != nullptr;
  const Field field{
      .emissions = is_padded ? c.input(0) : c.unsqueeze(c.input(0), {0}),
      .transitions = c.slice(table, 0, 2),
      .first_scores = c.gather(table, c.integer(0)),
      .last_scores = c.gather(table, c.integer(1)),
      .lengths = is_padded ? flattened(c, c.cast(c.input(3), DType::Int64)) : c.sizes_of(c.input(0), {0})};
  Value* paths = best_paths(c, field)[1];
  return is_padded ? paths : c.transpose(paths, {1, 0});
}

/// The last two rows of the transitions may be the scores of last and of first tags.
Outputs viterbi_decode(Context& c) {
  Value* table = c.input(1);
  const bool has_ends = c.flag("include_bos_eos_tag", true);
  const auto row = [&](int64_t index) {
    return has_ends ? c.gather(table, c.integer(index)) : c.scalar_like(table, 0);
  };
  Value* lengths = c.cast(c.input(2), DType::Int64);
  const Values found = best_paths(c, {c.input(0), table, row(-1), row(-2), lengths});
  return {found[0], c.op("Slice", {found[1], c.ints({0}), c.reduce("ReduceMax", lengths, {0}, true), c.ints({1})})};
}

}  // namespace

Family viterbi_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"", "crf_decoding", crf_decoding, "Emission Transition Label Length", "ViterbiPath"},
      {"viterbi_decode", "viterbi_decode", viterbi_decode, "Input Transition Length", "Scores Path"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
