#include "onnx/definitions.hpp"

#include <onnx/defs/schema.h>

#include <set>

#include "onnx/proto.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

bool build_body(const onnx::OpSchema& schema, const Node& node, onnx::FunctionProto& function) {
  onnx::NodeProto proto;
  std::vector<onnx::TypeProto> types;
  for (const Value* input : node.inputs()) {
    proto.add_input(input != nullptr ? "given" : "");
    types.emplace_back();
    if (input == nullptr) continue;
    require(input->type.is_known(), "the type of '{}' must be known when converting", input->name);
    type_to_proto(input->type, types.back(), [](Dim) { return std::string(); });
  }
  for (const Value* output : node.outputs()) proto.add_output(output->omitted ? "" : "wanted");
  for (const Attribute& attribute : node.attributes)
    attribute_to_proto(attribute, *proto.add_attribute(), embed_tensor);
  return schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(proto, types), function);
}

/// A body lists all outputs, but computes only those that the node asks for. Any value may stand for the rest.
void fill_missing_outputs(onnx::FunctionProto& function) {
  std::set<std::string> computed;
  for (const auto& node : function.node()) computed.insert(node.output().begin(), node.output().end());
  for (std::string& output : *function.mutable_output()) {
    if (!computed.contains(output)) output = function.input(0);
  }
}

}  // namespace

Strings standard_operators() {
  std::set<std::string> names;
  for (const auto& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (schema.domain().empty()) names.insert(schema.Name());
  }
  return {names.begin(), names.end()};
}

int newest_defined_opset() { return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second; }

Function defining_function(const Node& node, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, opset);
  require(schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction()),
          "ONNX doesn't define it by other operators");
  onnx::ModelProto holder;
  holder.set_ir_version(onnx::IR_VERSION);
  holder.mutable_graph();
  holder.add_opset_import()->set_version(opset);
  onnx::FunctionProto& function = *holder.add_functions();
  if (schema->HasFunction()) {
    function = *schema->GetFunction(schema->function_opset_versions().front());
  } else {
    bool built = false;
    try {
      built = build_body(*schema, node, function);
    } catch (const std::exception& error) {
      fail("{}", trimmed(error.what()));
    }
    require(built, "ONNX's definition of it doesn't cover these operands");
  }
  fill_missing_outputs(function);
  function.clear_attribute();
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_name()) *function.add_attribute_proto() = attribute.default_value;
  }
  return std::move(model_from_proto(holder).functions.at(0));
}

}  // namespace netgraft
