// TensorFlow's messages from files, and their types, tensors and attributes in the IR's terms.
#pragma once

#include <optional>
#include <string_view>

#include "ir/attributes.hpp"
#include "ir/type.hpp"
#include "support/wire.hpp"

namespace netgraft::tensorflow {

namespace proto {
class AttrValue;
class CheckpointState;
class GraphDef;
class MetaGraph;
class NodeDef;
class SavedModel;
class TensorContent;
class TensorShape;
}  // namespace proto

struct FileKind {
  bool is_saved_model = false;
  bool is_text = false;
  bool is_meta_graph = false;
};
/// Nothing if the content is no GraphDef, MetaGraph or SavedModel.
std::optional<FileKind> kind_of(std::string_view content);

/// These leave the content of tensors in the file. The result finds it again, for tensor_from().
wire::Skeleton parse(const FileRange& file, bool is_text, proto::GraphDef& message);
wire::Skeleton parse(const FileRange& file, bool is_text, proto::MetaGraph& message);
wire::Skeleton parse(const FileRange& file, bool is_text, proto::SavedModel& message);
void parse_text(const FileRange& file, proto::CheckpointState& message);

/// Undefined for the types that ONNX lacks.
DType dtype_from(int code);
std::optional<Shape> shape_from(const proto::TensorShape& shape);
/// With -1 for unknown sizes.
Ints sizes_from(const proto::TensorShape& shape);
Tensor tensor_from(const proto::TensorContent& tensor, const wire::Skeleton& payloads);

/// Null if there is none.
const proto::AttrValue* find_attribute(const proto::NodeDef& node, std::string_view name);
/// All but functions, lists of shapes, and TensorFlow's own notes, whose names start with an underscore.
Attributes attributes_of(const proto::NodeDef& node, const wire::Skeleton& payloads);
/// What the node's attributes say of an output, which may be nothing.
Type stated_type(const proto::NodeDef& node, int output);

}  // namespace netgraft::tensorflow
