#include "onnx/schema.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <deque>

#include "onnx/proto.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using onnx::OpSchema;

constexpr uint64_t kLargestShownTensor = 1024;

const OpSchema* find_schema(std::string_view op, int opset) {
  const OpSchema* schema = onnx::OpSchemaRegistry::Schema(std::string(op), opset);
  return schema != nullptr && !schema->deprecated() ? schema : nullptr;
}

bool allows(const std::vector<OpSchema::FormalParameter>& parameters, size_t index, const Type& type) {
  if (type.dtype == DType::Undefined) return true;
  if (parameters.empty()) return false;
  using enum Type::Kind;
  std::string name = "tensor(" + lowercase(onnx::TensorProto::DataType_Name(std::to_underlying(type.dtype))) + ")";
  if (type.kind == Sequence || type.kind == OptionalSequence) name = "seq(" + name + ")";
  if (type.kind == Optional || type.kind == OptionalSequence) name = "optional(" + name + ")";
  const auto& allowed = parameters[std::min(index, parameters.size() - 1)].GetTypes();
  return type.kind == Other || std::ranges::any_of(allowed, [&](const std::string* entry) { return *entry == name; });
}

/// Shows a node to an inference function. Symbolic sizes travel as numbered names.
class NodeContext final : public onnx::InferenceContext {
 public:
  explicit NodeContext(const Node& node) : node_(node), types_(node.inputs().size()), outputs_(node.output_count()) {
    for (const Attribute& attribute : node.attributes) {
      attribute_to_proto(attribute, attributes_.emplace_back(), [](const Tensor& tensor, onnx::TensorProto& proto) {
        (tensor.byte_size() <= kLargestShownTensor ? embed_tensor : describe_tensor)(tensor, proto);
      });
    }
    for (size_t i = 0; i < types_.size(); ++i) {
      if (node.input(i) != nullptr) type_to_proto(node.input(i)->type, types_[i], [&](Dim dim) { return number(dim); });
    }
  }

  std::vector<Type> results() const {
    std::vector<Type> types;
    for (const onnx::TypeProto& proto : outputs_) {
      Type type = type_from_proto(proto, [&](const std::string& name) {
        const auto index = parse_integer(name);
        return index ? symbols_.at(*index) : Dim::unknown();
      });
      types.push_back(std::move(type));
    }
    return types;
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = std::ranges::find_if(attributes_, [&](const auto& proto) { return proto.name() == name; });
    return found == attributes_.end() ? nullptr : &*found;
  }
  size_t getNumInputs() const override { return types_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return node_.input(index) != nullptr ? &types_[index] : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    const Value* input = node_.input(index);
    const auto content = input != nullptr ? input->known_content() : std::nullopt;
    if (!content || content->byte_size() > kLargestShownTensor) return nullptr;
    embed_tensor(*content, data_.emplace_back());
    return &data_.back();
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }

 private:
  std::string number(Dim dim) {
    auto found = std::ranges::find(symbols_, dim);
    if (found == symbols_.end()) found = symbols_.insert(found, dim);
    return std::to_string(found - symbols_.begin());
  }

  const Node& node_;
  std::vector<onnx::AttributeProto> attributes_;
  std::vector<onnx::TypeProto> types_;
  std::vector<onnx::TypeProto> outputs_;
  mutable std::deque<onnx::TensorProto> data_;
  std::vector<Dim> symbols_;
};

std::optional<std::string> arity_violation(const Node& node, const OpSchema& schema) {
  const auto inputs = std::ssize(node.inputs());
  const auto outputs = static_cast<int64_t>(node.output_count());
  if (inputs < schema.min_input() || inputs > schema.max_input()) return fmt::format("it can't take {} inputs", inputs);
  if (outputs < schema.min_output() || outputs > schema.max_output()) {
    return fmt::format("it can't have {} outputs", outputs);
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const auto& parameter = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    if (node.input(i) == nullptr && parameter.GetOption() != OpSchema::Optional) {
      return fmt::format("input {} is required", i);
    }
  }
  return std::nullopt;
}

}  // namespace

void load_schemas() { onnx::OpSchemaRegistry::Schema("Add"); }

int since_version(std::string_view op, int opset) {
  const OpSchema* schema = find_schema(op, opset);
  return schema != nullptr ? schema->since_version() : 0;
}

bool is_standard_operator(std::string_view op) { return onnx::OpSchemaRegistry::Schema(std::string(op)) != nullptr; }

bool has_attribute(std::string_view op, int opset, std::string_view attribute) {
  const OpSchema* schema = find_schema(op, opset);
  return schema != nullptr && schema->attributes().contains(std::string(attribute));
}

std::optional<AttributeValue> attribute_default(std::string_view op, int opset, std::string_view attribute) {
  if (!has_attribute(op, opset, attribute)) return std::nullopt;
  return plain_attribute_from_proto(find_schema(op, opset)->attributes().at(std::string(attribute)).default_value);
}

bool accepts(std::string_view op, int opset, size_t index, DType dtype) {
  const OpSchema* schema = find_schema(op, opset);
  return schema != nullptr && allows(schema->inputs(), index, {dtype});
}

std::optional<std::string> schema_violation(const Node& node, int opset) {
  const OpSchema* schema = find_schema(node.op, opset);
  if (schema == nullptr) return "there is no such operator";
  if (auto violation = arity_violation(node, *schema)) return violation;
  for (const Attribute& attribute : node.attributes) {
    if (!schema->attributes().contains(attribute.name)) return fmt::format("it has no attribute '{}'", attribute.name);
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr && !allows(schema->inputs(), i, node.input(i)->type)) {
      return fmt::format("input {} can't be {}", i, node.input(i)->dtype());
    }
  }
  for (size_t i = 0; i < node.output_count(); ++i) {
    if (!node.output(i)->omitted && !allows(schema->outputs(), i, node.output(i)->type)) {
      return fmt::format("output {} can't be {}", i, node.output(i)->dtype());
    }
  }
  return std::nullopt;
}

std::optional<std::vector<Type>> infer_with_schema(const Node& node, int opset) {
  const OpSchema* schema = node.domain.empty() ? onnx::OpSchemaRegistry::Schema(node.op, opset)
                                               : onnx::OpSchemaRegistry::Schema(node.op, node.domain);
  const auto untyped = [](const Value* input) { return input != nullptr && input->dtype() == DType::Undefined; };
  if (schema == nullptr || std::ranges::any_of(node.inputs(), untyped)) return std::nullopt;
  // Inference functions trust the operand count. The newest definition of another domain may not be the model's.
  if (const auto violation = arity_violation(node, *schema)) {
    require(!node.domain.empty(), "{}", *violation);
    return std::nullopt;
  }
  NodeContext context(node);
  try {
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception& error) {
    require(!node.domain.empty(), "{}", trimmed(error.what()));
    return std::nullopt;
  }
  std::vector<Type> types = context.results();
  // Operators that are defined by a function body have no rule of their own, but state which types go together.
  for (size_t i = 0; i < types.size(); ++i) {
    const auto& output = schema->outputs()[std::min(i, schema->outputs().size() - 1)];
    for (size_t k = 0; k < schema->inputs().size() && !types[i].is_known(); ++k) {
      if (node.input(k) != nullptr && schema->inputs()[k].GetTypeStr() == output.GetTypeStr()) {
        types[i] = {node.input(k)->dtype(), std::nullopt, node.input(k)->type.kind};
      }
    }
  }
  return types;
}

}  // namespace netgraft
