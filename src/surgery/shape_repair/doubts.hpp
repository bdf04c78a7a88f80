// Numbers that may stand for an old size. They are judged once the graph is complete, since the nodes around one may
// show that it is right, and since no output may depend on it.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft::shape_repair {

/// What would show that the number is right.
enum class Evidence : uint8_t {
  None,
  MatchingOperand,  ///< The result is joined with another tensor that has the size `Doubt::size`.
  DenseLayer,       ///< The result is flattened for weights that fit no other size.
  Window,           ///< The padding is part of a convolution or pooling.
  OtherPadding,     ///< `Doubt::padding` is not what "same" gives the window after it, or still is at the new size.
  Formula,          ///< `Doubt::number` is part of an activation, or scales an attention.
};

/// Of one axis.
struct Padding {
  int64_t first = 0;
  int64_t last = 0;
  int64_t old_size = 0;
  Dim size;

  /// Whether TensorFlow's "same" pads like this for such a window at the old size, and otherwise at the new one.
  bool was_same_padding(int64_t extent, int64_t stride) const;
};

struct Doubt {
  /// Goes on from the node's name.
  std::string reason;
  Evidence evidence = Evidence::None;
  Dim size;
  double number = 0;
  Padding padding;
  /// The old size that the model would compute with or return, if that is the doubt.
  int64_t restated = 0;

  /// The rest is filled in by SizeRepair.
  std::string subject;
  /// A translator may make its nodes several times, so they are known by origin and operator. No operator stands for
  /// the last node of that origin.
  std::shared_ptr<const Origin> origin;
  std::string op;
  /// For a node of an ONNX file. With neither this nor an origin, the doubt stands whatever the graph holds.
  const Node* node = nullptr;
};

/// Those about nodes of `graph` that nothing around them clears.
std::vector<Doubt> standing_doubts(const std::vector<Doubt>& doubts, const Graph& graph);
std::string describe(const std::vector<Doubt>& doubts);

}  // namespace netgraft::shape_repair
