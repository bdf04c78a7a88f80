#include <gmock/gmock.h>

#include <random>

#include "ir/edit.hpp"
#include "onnx/io.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model parse(const std::string& graph) {
  return parse_onnx_text("<ir_version: 8, opset_import: [\"\" : 18]>\n" + graph);
}

Strings operators_of(const Graph& graph) {
  Strings ops;
  for (const Node* node : graph.all_nodes()) ops.push_back(node->op);
  return ops;
}

constexpr const char* kBranching = R"(g (bool c, float[2] x) => (float[2] y) {
  dead = Abs(x)
  captured = Neg(x)
  y = If(c) <then_branch = a () => (float[2] p) { p = Relu(captured) },
             else_branch = b () => (float[2] q) { unused = Exp(dead)  q = Tanh(x) }>
})";

TEST(Graph, AUseInsideARegionKeepsAValueAlive) {
  const Model model = parse(kBranching);
  erase_dead_code(*model.graph);
  verify(*model.graph);
  EXPECT_THAT(operators_of(*model.graph), ElementsAre("Neg", "Relu", "Tanh", "If"));
}

TEST(Graph, ReplacingUsesReachesRegions) {
  const Model model = parse(kBranching);
  model.graph->first()->next()->output()->replace_uses_with(model.graph->inputs()[1]);
  erase_dead_code(*model.graph);
  verify(*model.graph);
  EXPECT_THAT(model.graph->last()->captures(), ElementsAre(model.graph->inputs()[1]));
}

TEST(Graph, ACloneSharesNothing) {
  const Model model = parse(kBranching);
  Graph copy;
  ValueMap map;
  clone_graph(*model.graph, copy, map);
  erase_dead_code(copy);
  verify(copy);
  verify(*model.graph);
  EXPECT_EQ(copy.node_count(), 2);
  EXPECT_EQ(model.graph->node_count(), 3);
}

TEST(Graph, NodesAreSortedOnReading) {
  const Model model = parse("g (float[2] x) => (float[2] y) { y = Add(a, b)  b = Neg(a)  a = Abs(x) }");
  EXPECT_THAT(operators_of(*model.graph), ElementsAre("Abs", "Neg", "Add"));
}

TEST(Graph, ACycleIsNamed) {
  EXPECT_THAT([] { parse("g (float[2] x) => (float[2] y) { y = Add(x, a)  a = Neg(y) }"); },
              ThrowsMessage<Error>(HasSubstr("cycle")));
}

TEST(Dim, ExpressionsAreCanonical) {
  const Dim n = Dim::named("n");
  const Dim h = Dim::named("h");
  EXPECT_EQ((n + h) * (n - h), (n * n) - (h * h));
  EXPECT_EQ(floor_div(n * h * 6, h * 2), n * 3);
  EXPECT_EQ(floor_div((h * 2) + 1, 2), h);
  EXPECT_NE(floor_div(h, 2) * 2, h);
  EXPECT_NE(Dim::unknown(), Dim::unknown());
  EXPECT_THROW(broadcast(Dim(2), Dim(3)), Error);
}

/// A random expression, and its values for a few choices of its two symbols.
struct Sample {
  Dim symbolic;
  std::vector<Dim> values;
};

Sample random_sample(std::mt19937& random, int depth) {
  const std::vector<Dim> n = {0, 1, 1, 2, 5, 7, 12};
  const std::vector<Dim> h = {3, 0, 1, 9, 4, 7, 5};
  const int64_t number = static_cast<int64_t>(random() % 9) - 4;
  if (depth == 0) {
    const std::array<Sample, 3> leaves = {
        {{Dim::named("n"), n}, {Dim::named("h"), h}, {number, std::vector<Dim>(n.size(), number)}}};
    return leaves[random() % 3];
  }
  const int64_t divisor = static_cast<int64_t>(random() % 4) + 1;
  const auto combine = [&, choice = random() % 6](Dim a, Dim b) {
    return std::array{a + b, a - b, a * b, floor_div(a, divisor), minimum(a, b), maximum(a, b)}[choice];
  };
  Sample left = random_sample(random, depth - 1);
  const Sample right = random_sample(random, static_cast<int>(random() % depth));
  left.symbolic = combine(left.symbolic, right.symbolic);
  std::ranges::transform(left.values, right.values, left.values.begin(), combine);
  return left;
}

TEST(Dim, WhatIsProvedHoldsForNumbers) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases in every run.
  int proofs = 0;
  for (int round = 0; round < 5000; ++round) {
    const Sample a = random_sample(random, 3);
    const Sample b = random_sample(random, round % 3);
    for (size_t i = 0; i < a.values.size(); ++i) {
      const std::string claim = fmt::format("{} and {}, in choice {}", a.symbolic, b.symbolic, i);
      ASSERT_TRUE(a.symbolic != b.symbolic || a.values[i] == b.values[i]) << claim;
      ASSERT_TRUE(!a.symbolic.differs_from(b.symbolic) || a.values[i] != b.values[i]) << claim;
      ASSERT_TRUE(!a.symbolic.is_non_negative() || a.values[i].value() >= 0) << claim;
    }
    proofs += a.symbolic == b.symbolic || a.symbolic.differs_from(b.symbolic) ? 1 : 0;
  }
  EXPECT_GT(proofs, 500);
}

}  // namespace
}  // namespace netgraft
