#include "passes/matcher.hpp"

#include <gtest/gtest.h>

#include "onnx/io.hpp"

namespace netgraft::matching {
namespace {

constexpr Capture kX{0};
constexpr Capture kY{1};

class Matcher : public testing::Test {
 protected:
  Value* result(size_t index) const { return model_.graph->outputs()[index]; }

 private:
  Model model_ = parse_onnx_text(R"(<ir_version: 8, opset_import: ["" : 18]>
    g (float[2] x, float[2] z) => (float[2] swish, float[2] gated, float[2] less, float[2] three) <float w = {2}> {
      s = Sigmoid(x) swish = Mul(s, x) gated = Mul(z, s) n = Neg(x) less = Sub(n, w) three = Max(x, z, w) })");
};

TEST_F(Matcher, ACaptureIsOneValueInEitherOrder) {
  const Pattern swish = op("Mul", {kX, op("Sigmoid", {kX})});
  EXPECT_EQ(match(swish, result(0)).value()[kX]->name, "x");
  EXPECT_FALSE(match(swish, result(1)));
}

TEST_F(Matcher, OnlyTwoOperandsThatCommuteAreSwapped) {
  EXPECT_TRUE(match(op("Sub", {anything(), constant()}), result(2)));
  EXPECT_FALSE(match(op("Sub", {constant(), anything()}), result(2)));
  EXPECT_FALSE(match(op("Max", {kX, kY}), result(3)));
}

TEST_F(Matcher, ASoleProducerHasNoOtherReader) {
  EXPECT_TRUE(match(op("Sub", {sole(op("Neg"))}), result(2)));
  EXPECT_FALSE(match(op("Mul", {sole(op("Sigmoid")), anything()}), result(0)));
}

TEST_F(Matcher, EachWayIsOfferedWithoutTheCapturesOfTheLast) {
  Strings offered;
  const auto note = [&](const Match& m) {
    offered.push_back(m[kX] != nullptr ? m[kX]->name : m[kY]->name + " alone");
    return false;
  };
  EXPECT_FALSE(match(either({op("Mul", {kX, anything()}), kY}), result(1), note));
  EXPECT_EQ(offered, (Strings{"z", "s", "gated alone"}));
}

}  // namespace
}  // namespace netgraft::matching
