#include "analysis/iteration.hpp"

#include <algorithm>

#include "platform/error.hpp"

namespace netgraft {

bool iterates(const Node& node, int opset) { return node.is("Loop") || (node.is("Scan") && opset >= 9); }

Iteration::Iteration(const Node& iterating)
    : node(iterating),
      body(node.region("body")),
      is_loop(node.op == "Loop"),
      first_input(is_loop ? 2 : 0),
      first_output(is_loop ? 1 : 0) {
  const int64_t inputs = std::ssize(node.inputs());
  carried = inputs - std::clamp<int64_t>(is_loop ? 2 : node.attributes.integer("num_scan_inputs"), 0, inputs);
  require(body.inputs().size() == std::max(node.inputs().size(), first_input) &&
              body.outputs().size() == node.output_count() + first_output && node.output_count() >= carried &&
              (is_loop || carried < node.inputs().size()),
          "its body's inputs and outputs don't match its own");
}

int64_t Iteration::option(std::string_view attribute, size_t position) const {
  const Ints list = node.attributes.ints(attribute, {});
  return position - carried < list.size() ? list[position - carried] : 0;
}

}  // namespace netgraft
