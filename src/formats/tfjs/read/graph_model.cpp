#include "formats/tfjs/read/graph_model.hpp"

#include "formats/tensorflow/read/tensorflow.hpp"
#include "formats/tfjs/read/messages.hpp"
#include "support/text.hpp"

namespace netgraft::tfjs {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeDef>;

constexpr const char* kInitializerScope = "initializer/";

proto::NodeDef& add_node(Nodes& nodes, const std::string& name, const char* op, const Strings& inputs) {
  proto::NodeDef& node = *nodes.Add();
  node.set_name(name);
  node.set_op(op);
  for (const std::string& input : inputs) node.add_input(input);
  return node;
}

/// Removes a PReLU from the operators that a node fuses. Returns its slopes, or nothing.
std::optional<std::string> take_fused_prelu(proto::NodeDef& node) {
  for (auto& attribute : *node.mutable_attr()) {
    if (attribute.key() != "fused_ops") continue;
    auto& fused = *attribute.mutable_value()->mutable_list()->mutable_s();
    if (fused.empty() || *fused.rbegin() != "Prelu") continue;
    fused.RemoveLast();
    auto& inputs = *node.mutable_input();
    const auto end = std::ranges::find_if(inputs, [](const std::string& name) { return name.starts_with('^'); });
    require(end != inputs.begin(), "the node '{}' has no inputs", node.name());
    std::string slopes = *(end - 1);
    inputs.erase(end - 1);
    return slopes;
  }
  return std::nullopt;
}

/// Spells out the operators that only TF.js has. `reference` names the result of a new node.
void use_standard_operators(Nodes& nodes,
                            const std::function<std::string(const std::string&, const char* result)>& reference) {
  for (int index = 0, count = nodes.size(); index < count; ++index) {
    proto::NodeDef& node = nodes[index];
    if (node.op() == "FusedDepthwiseConv2dNative") node.set_op("_" + node.op());
    const std::string name = node.name();
    std::string x;
    std::optional<std::string> slopes = take_fused_prelu(node);
    if (slopes) {
      node.set_name(name + "/linear");
      x = reference(node.name(), "output");
    } else if (node.op() == "Prelu" && node.input_size() >= 2) {
      slopes = node.input(1);
      node.set_name(name + "/linear");
      node.set_op("Identity");
      node.clear_attr();
      node.mutable_input()->erase(node.input().begin() + 1);
      x = reference(node.name(), "output");
    } else {
      continue;
    }
    const auto add = [&](const char* suffix, const char* op, const Strings& inputs, const char* result) {
      return reference(add_node(nodes, name + suffix, op, inputs).name(), result);
    };
    const std::string below = add("/below", "Relu", {add("/negated", "Neg", {x}, "y")}, "activations");
    const std::string scaled = add("/scaled", "Mul", {add("/slopes", "Neg", {*slopes}, "y"), below}, "z");
    add("", "AddV2", {add("/above", "Relu", {x}, "activations"), scaled}, "z");
  }
}

/// By the resource's number, or else by the tensor's name.
std::map<std::string, std::string> tables_made_by(const ModelJson& model) {
  std::map<std::string, std::string> tables;
  if (!model.contains("initializerSignature")) return tables;
  for (const ModelJson& entry : model["initializerSignature"].value("outputs", ModelJson::object()))
    tables[entry.value("resourceId", ModelJson()).dump()] = kInitializerScope + entry.at("name").get<std::string>();
  return tables;
}

/// A second graph makes and fills the tables. The model gets them as inputs, or has nodes of the same names.
void add_initializer(const ModelJson& model, const ModelJson& signature, const Weights& weights,
                     proto::GraphDef& graph) {
  std::map<std::string, std::string> replacements;
  const auto tables = tables_made_by(model);
  for (const ModelJson& entry : signature.value("inputs", ModelJson::object())) {
    if (!entry.contains("resourceId")) continue;
    require(tables.contains(entry["resourceId"].dump()), "its input {} is a table that nothing makes",
            entry.at("name").dump());
    replacements[std::string(without_port(entry.at("name").get<std::string>()))] =
        tables.at(entry["resourceId"].dump());
  }
  proto::GraphDef initializer = graph_from(model["modelInitializer"], weights);
  for (proto::NodeDef& node : *initializer.mutable_node()) {
    if (node.op().starts_with("HashTable")) replacements.try_emplace(node.name(), kInitializerScope + node.name());
    node.set_name(kInitializerScope + node.name());
    for (std::string& input : *node.mutable_input()) input.insert(input.starts_with('^') ? 1 : 0, kInitializerScope);
  }
  for (proto::NodeDef& node : *graph.mutable_node()) {
    if (!replacements.contains(node.name()) || (node.op() != "Placeholder" && !node.op().starts_with("HashTable")))
      continue;
    node.set_op("Identity");
    node.clear_attr();
    node.clear_input();
    node.add_input(replacements.at(node.name()));
  }
  graph.MergeFrom(initializer);
}

void add_entries(const ModelJson& entries, google::protobuf::RepeatedPtrField<proto::Signature::Entry>& into) {
  for (const auto& [key, entry] : entries.items()) {
    if (entry.contains("resourceId")) continue;
    proto::Signature::Entry& added = *into.Add();
    added.set_key(without_port(key));
    added.mutable_value()->set_name(entry.value("name", key));
    if (entry.contains("dtype")) added.mutable_value()->set_dtype(type_from(entry["dtype"]));
    if (entry.contains("tensorShape"))
      *added.mutable_value()->mutable_tensor_shape() = shape_from(entry["tensorShape"]);
  }
}

}  // namespace

Model read_graph_model(const ModelJson& model, const Weights& weights, const ReadRequest& request) {
  const ModelJson none = ModelJson::object();
  const ModelJson notes = model.value("userDefinedMetadata", none);
  const ModelJson signature = model.value("signature", notes.is_object() ? notes.value("signature", none) : none);
  proto::MetaGraph meta;
  proto::GraphDef& graph = *meta.mutable_graph_def() = graph_from(model["modelTopology"], weights);
  if (model.contains("modelInitializer")) add_initializer(model, signature, weights, graph);
  use_standard_operators(*graph.mutable_node(), [](const std::string& name, const char* /*result*/) { return name; });
  for (proto::FunctionDef& function : *graph.mutable_library()->mutable_function())
    use_standard_operators(*function.mutable_node_def(), [](const std::string& name, const char* result) {
      return fmt::format("{}:{}:0", name, result);
    });
  if (signature.contains("outputs")) {
    proto::MetaGraph::NamedSignature& named = *meta.add_signature_def();
    named.set_key("serving_default");
    add_entries(signature.value("inputs", none), *named.mutable_value()->mutable_inputs());
    add_entries(signature["outputs"], *named.mutable_value()->mutable_outputs());
  }
  return tensorflow::read_meta_graph(FileRange::of(meta.SerializeAsString()), request);
}

}  // namespace netgraft::tfjs
