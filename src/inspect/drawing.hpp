// A graph as a picture in a web page. The scripts in page/ fold it, lay it out and draw it.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

struct NodeMark {
  enum class Kind : uint8_t { Refused, Rewritten, Slow, Differs };

  /// As Node::describe() gives it.
  std::string place;
  Kind kind;
  std::string reason;
};

struct DrawingOptions {
  std::string title;
  /// Lines under the title.
  Strings facts;
  std::vector<NodeMark> marks;
  /// The model with its source's operators, for their attributes. It may be null.
  const Model* source = nullptr;
  /// If so, the model is inferred, and each node gets its multiply-adds.
  bool counts_work = false;
  /// If set, only the nodes near this one are drawn.
  const Node* centre = nullptr;
};

/// The start of a page, up to its title. It allows the drawing's script, and no connection.
std::string page_head(std::string_view title);

/// HTML with its own style and script. Consecutive nodes of one origin are one box, so the picture is of the source.
std::string drawing_of(const Model& model, const DrawingOptions& options);

}  // namespace netgraft
