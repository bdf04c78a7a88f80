#include <onnx/checker.h>

#include <set>

#include "onnx/extras.hpp"
#include "onnx/proto.hpp"
#include "onnx/strict_inference.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// Inference reads shapes, axes and scales, and nothing longer.
constexpr uint64_t kLargestCheckedTensor = 1024;
constexpr const char* kPluginDomain = "netgraft.plugin";

/// To the checker, a location that starts with '#' means "held in memory elsewhere".
void mark_as_absent(onnx::TensorProto& proto) {
  proto.clear_raw_data();
  proto.clear_external_data();
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  auto& entry = *proto.add_external_data();
  entry.set_key("location");
  entry.set_value("#weights");
}

/// Hides what the checker would refuse although the user put it there on purpose: runtime plugins in the standard
/// domain, and initializers without content.
class Excuser {
 public:
  explicit Excuser(const onnx::ModelProto& model) {
    for (const auto& function : model.functions()) functions_.insert(function.name());
  }

  template <typename Owner>
  void excuse_plugins(Owner& owner, google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    found_plugin_ = false;
    visit(nodes);
    if (!found_plugin_) return;
    auto& entry = *owner.add_opset_import();
    entry.set_domain(kPluginDomain);
    entry.set_version(1);
  }

  static void excuse_hollow_tensors(onnx::GraphProto& graph) {
    for (auto& tensor : *graph.mutable_initializer()) {
      const bool stripped = !tensor.has_raw_data() && tensor.doc_string().contains(kWeightlessMark);
      if (stripped || tensor.data_location() == onnx::TensorProto::EXTERNAL) mark_as_absent(tensor);
    }
  }

 private:
  void visit(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    for (auto& node : nodes) {
      if (node.domain().empty() && onnx::OpSchemaRegistry::Schema(node.op_type()) == nullptr &&
          !functions_.contains(node.op_type())) {
        node.set_domain(kPluginDomain);
        found_plugin_ = true;
      }
      for (auto& attribute : *node.mutable_attribute()) {
        if (attribute.t().data_location() == onnx::TensorProto::EXTERNAL) mark_as_absent(*attribute.mutable_t());
        if (!attribute.has_g()) continue;
        excuse_hollow_tensors(*attribute.mutable_g());
        visit(*attribute.mutable_g()->mutable_node());
      }
    }
  }

  std::set<std::string> functions_;
  bool found_plugin_ = false;
};

/// The checker wants a type and a rank for every input and output. Runtimes don't, and real files often lack them.
void check_with_open_interface(onnx::ModelProto& proto) {
  std::vector<std::pair<onnx::ValueInfoProto*, onnx::ValueInfoProto>> open;
  Strings names;
  for (auto* infos : {proto.mutable_graph()->mutable_input(), proto.mutable_graph()->mutable_output()}) {
    for (auto& info : *infos) {
      const bool untyped = !info.has_type() && infos == &proto.graph().output();
      if (!untyped && (!info.type().has_tensor_type() || info.type().tensor_type().has_shape())) continue;
      open.emplace_back(&info, info);
      names.push_back(info.name());
      auto& stand_in = *info.mutable_type()->mutable_tensor_type();
      stand_in.mutable_shape();
      if (untyped) stand_in.set_elem_type(onnx::TensorProto::FLOAT);
    }
  }
  onnx::checker::check_model(proto);
  for (auto& [info, original] : open) *info = std::move(original);
  if (names.empty()) return;
  log::warning("The rank of {} is unknown. ONNX Runtime accepts that, but ONNX's checker doesn't", quoted_list(names));
}

}  // namespace

void validate_proto(onnx::ModelProto& proto, const std::vector<Weight>& weights) {
  for (const Weight& weight : weights) {
    if (weight.tensor.byte_size() > kLargestCheckedTensor) {
      mark_as_absent(*weight.proto);
    } else {
      weight.proto->clear_external_data();
      weight.proto->clear_data_location();
      embed_tensor(weight.tensor, *weight.proto);
    }
  }
  Excuser excuser(proto);
  Excuser::excuse_hollow_tensors(*proto.mutable_graph());
  excuser.excuse_plugins(proto, *proto.mutable_graph()->mutable_node());
  for (auto& function : *proto.mutable_functions()) excuser.excuse_plugins(function, *function.mutable_node());
  try {
    check_with_open_interface(proto);
    infer_strictly(proto);
  } catch (const std::runtime_error& error) {
    fail("the result would not be valid ONNX, so it was not written: {}", trimmed(error.what()));
  }
}

}  // namespace netgraft
