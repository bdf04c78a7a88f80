#include <gmock/gmock.h>

#include "onnx/definitions.hpp"
#include "onnx/schema.hpp"
#include "passes/opset/step.hpp"

namespace netgraft {
namespace {

constexpr int kFirstClassified = 7;

TEST(OpsetSteps, EveryChangeOfADefinitionIsClassified) {
  Strings missing;
  int changes = 0;
  for (const std::string& op : standard_operators()) {
    for (int version = kFirstClassified; version <= newest_defined_opset(); ++version) {
      if (!opset::changes_at(op, version)) continue;
      ++changes;
      if (opset::find_step(op, version) == nullptr) missing.push_back(op + "-" + std::to_string(version));
    }
  }
  EXPECT_GT(changes, 400);
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST(OpsetSteps, EveryStepIsAChangeOfADefinition) {
  Strings invented;
  for (const std::string& op : standard_operators()) {
    for (int version = 1; version <= newest_defined_opset(); ++version) {
      if (opset::find_step(op, version) != nullptr && !opset::changes_at(op, version)) {
        invented.push_back(op + "-" + std::to_string(version));
      }
    }
  }
  // That one was withdrawn, so it is deprecated from its first opset on.
  EXPECT_THAT(invented, testing::ElementsAre("GroupNormalization-18"));
}

TEST(OpsetSteps, ANewOperatorIsNotTakenForAnOldOne) {
  for (const std::string& op : standard_operators()) {
    for (int version = kFirstClassified; version <= newest_defined_opset(); ++version) {
      if (!exists_at(op, version) || exists_at(op, version - 1)) continue;
      const opset::Step* step = opset::find_step(op, version);
      EXPECT_TRUE(step != nullptr && step->down != &opset::same) << op << "-" << version;
    }
  }
}

}  // namespace
}  // namespace netgraft
