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

/// In these two, `fill` gets each numeric tensor with a message that has all but its content.
void model_to_proto(const Model& model, onnx::ModelProto& proto, const TensorWriter& fill);
/// The bytes of that message, which is never in memory whole.
std::string model_to_bytes(const Model& model, const TensorWriter& fill);

/// Inference reads shapes, axes, scales and the sizes of a Split, and can't if they are in external data.
bool may_steer_inference(const Tensor& tensor);
/// Checks the model as it will be written to `folder`. Returns WrittenOnnx::objections, and throws for all other
/// faults.
Strings validate_model(const Model& model, const std::function<bool(const Tensor&)>& is_external,
                       const Path& folder = {});

}  // namespace netgraft
