// Shared by the files of this folder alone.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "support/wire.hpp"

namespace onnx {
class AttributeProto;
class ModelProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

namespace netgraft {

/// Where a ModelProto holds weights.
const wire::Layout& model_layout();

Type type_from_proto(const onnx::TypeProto& proto, const std::function<Dim(const std::string&)>& dim_named);
/// Writes over `proto`, keeping its denotations. `spell` names a symbolic size, or returns "" to leave it open.
void type_to_proto(const Type& type, onnx::TypeProto& proto, const std::function<std::string(Dim)>& spell);

/// For a tensor whose content is in the typed fields, or in `raw`.
Tensor tensor_from_proto(const onnx::TensorProto& proto, const std::optional<FileRange>& raw);
/// Everything but numeric content.
void describe_tensor(const Tensor& tensor, onnx::TensorProto& proto);
void embed_tensor(const Tensor& tensor, onnx::TensorProto& proto);

using TensorWriter = std::function<void(const Tensor&, onnx::TensorProto&)>;
void attribute_to_proto(const Attribute& attribute, onnx::AttributeProto& proto, const TensorWriter& write_tensor);
/// Nothing for the kinds that need more than the message itself: tensors, graphs and opaque ones.
std::optional<AttributeValue> plain_attribute_from_proto(const onnx::AttributeProto& proto);

Model model_from_proto(const onnx::ModelProto& proto);

/// A numeric tensor of the message, whose content is still to be filled in.
struct Weight {
  onnx::TensorProto* proto;
  Tensor tensor;
};
std::vector<Weight> model_to_proto(const Model& model, onnx::ModelProto& proto);
/// Inference reads shapes, axes, scales and the sizes of a Split, and can't if they are in external data.
bool may_steer_inference(const Tensor& tensor);
/// Checks `proto` as it is laid out, and spoils it. Returns WrittenOnnx::objections, and throws for all other faults.
Strings validate_proto(onnx::ModelProto& proto, const std::vector<Weight>& weights, const Path& folder = {});

}  // namespace netgraft
