#include "inspect/model_json.hpp"

#include <nlohmann/json.hpp>

#include "inspect/statistics.hpp"
#include "onnx/extras.hpp"
#include "surgery/weights.hpp"

namespace netgraft {
namespace {

constexpr int64_t kMostJsonValues = 1000;

Json stated_json(const StatedTensor& tensor) { return tensor_json(tensor.name, tensor.type); }

Json values_json(const std::optional<Tensor>& tensor) {
  if (!tensor || tensor->count() > kMostJsonValues) return nullptr;
  if (tensor->dtype() == DType::String) return tensor->strings();
  if (is_float(tensor->dtype())) return tensor->reals();
  if (!is_arithmetic(tensor->dtype())) return nullptr;
  const Ints values = tensor->ints();
  return is_unsigned(tensor->dtype()) ? Json(std::vector<uint64_t>(values.begin(), values.end())) : Json(values);
}

Json weights_json(const std::string& name, const Type& type, const std::optional<Tensor>& content,
                  const ListingOptions& options) {
  Json json = tensor_json(name, type);
  if (options.weights) json["values"] = values_json(content);
  return json;
}

struct AttributeJson {
  const ListingOptions& options;

  Json operator()(const auto& value) const { return value; }
  Json operator()(const Tensor& value) const { return weights_json("", Type::of(value), value, options); }
  Json operator()(const OpaqueAttribute&) const { return nullptr; }
};

Json operands_json(const Values& values) {
  Json list = Json::array();
  for (const Value* value : values)
    list.push_back(value != nullptr && !value->omitted ? stated_json(stated(*value)) : Json());
  return list;
}

Json graph_json(const Graph& graph, const ListingOptions& options);

Json node_json(const Node& node, const ListingOptions& options) {
  Json json{{"name", node.name},
            {"op", node.qualified_op()},
            {"inputs", operands_json(node.inputs())},
            {"outputs", operands_json(node.outputs())}};
  if (!options.attributes) return json;
  Json& attributes = json["attributes"] = Json::object();
  for (const Attribute& attribute : node.attributes) {
    attributes[attribute.name] = std::visit(AttributeJson{options}, attribute.value);
  }
  for (const Region& region : node.regions()) attributes[region.name] = graph_json(*region.graph, options);
  return json;
}

Json graph_json(const Graph& graph, const ListingOptions& options) {
  Json json{{"name", graph.name}, {"inputs", Json::array()}, {"outputs", Json::array()}};
  for (const Value* input : graph.inputs()) {
    if (!has_initializer(*input)) json["inputs"].push_back(stated_json(stated(*input)));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) json["outputs"].push_back(stated_json(stated_output(graph, i)));
  if (options.layers || options.weights) {
    Json& list = json["initializers"] = Json::array();
    for (const Value* value : initializers_of(graph)) {
      list.push_back(weights_json(value->name, stored_type(*value), content_of(*value), options));
    }
  }
  if (options.layers) {
    Json& list = json["layers"] = Json::array();
    for (const Node* node : graph.nodes()) list.push_back(node_json(*node, options));
  }
  return json;
}

}  // namespace

Json model_json(const Model& model, const ListingOptions& options) {
  const Contents contents = count_contents(model);
  Json json = graph_json(*model.graph, options);
  json["opset"] = model.opset() != 0 ? Json(model.opset()) : Json();
  json["opsets"] = Json::object();
  for (const auto& [domain, version] : model.opsets.imports) json["opsets"][domain] = version;
  json["nodes"] = contents.nodes;
  json["operators"] = Json::object();
  for (const auto& [op, count] : contents.operators) json["operators"][op] = count;
  json["parameters"] = contents.parameters;
  json["weight_bytes"] = contents.weight_bytes;
  return json;
}

}  // namespace netgraft
