#include "formats/tensorflow/read/lone_node.hpp"

#include "formats/tensorflow/read/messages.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "frontend/lowering.hpp"
#include "support/indexed.hpp"

namespace netgraft::tensorflow {

Attributes attributes_of_node(std::string definition) {
  std::string header;
  wire::append_header(header, proto::GraphDef::kNodeFieldNumber, definition.size());
  proto::GraphDef graph;
  const wire::Skeleton payloads = parse(FileRange::of(header + std::move(definition)), false, graph);
  return attributes_of(graph.node(0), payloads);
}

Values translate_node(Context& c, std::string_view op, const Values& inputs, size_t output_count,
                      Attributes attributes) {
  Graph graph;
  for (const auto [index, input] : indexed(inputs)) {
    require(input != nullptr, "input {} is missing", index);
    graph.add_input("", input->type);
  }
  Node& node = *graph.add_node(op, graph.inputs(), output_count);
  node.domain = "tf";
  node.name = c.source().name;
  node.attributes = std::move(attributes);
  for (Value* output : node.outputs()) graph.add_output(output);
  return Lowering(operators(), c.target_opset()).lower_body(graph, inputs, c);
}

}  // namespace netgraft::tensorflow
