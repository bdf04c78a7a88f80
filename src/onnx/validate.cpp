#include <onnx/checker.h>

#include <set>

#include "onnx/distinct_nodes.hpp"
#include "onnx/extras.hpp"
#include "onnx/proto.hpp"
#include "onnx/strict_inference.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr const char* kPluginDomain = "netgraft.plugin";
constexpr const char* kAbsent = "#weights";

/// To the checker, a location that starts with '#' means "held in memory elsewhere".
void mark_as_absent(onnx::TensorProto& proto) {
  proto.clear_raw_data();
  proto.clear_external_data();
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  auto& entry = *proto.add_external_data();
  entry.set_key("location");
  entry.set_value(kAbsent);
}

bool is_marked_as_absent(const onnx::TensorProto& proto) {
  return proto.external_data_size() == 1 && proto.external_data(0).value() == kAbsent;
}

/// Hides what the checker would refuse although the user put it there on purpose: runtime plugins in the standard
/// domain, and initializers without content.
class Exemptions {
 public:
  Exemptions(const onnx::ModelProto& model, Path folder) : folder_(std::move(folder)) {
    for (const auto& function : model.functions()) functions_.insert(function.name());
  }

  template <typename Owner>
  void exempt_plugins(Owner& owner, google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    found_plugin_ = false;
    visit(nodes);
    if (!found_plugin_) return;
    auto& entry = *owner.add_opset_import();
    entry.set_domain(kPluginDomain);
    entry.set_version(1);
  }

  void exempt_hollow_tensors(onnx::GraphProto& graph) {
    for (auto& tensor : *graph.mutable_initializer()) exempt_if_hollow(tensor);
  }

  Strings objections() const {
    Strings found;
    if (!plugins_.empty()) {
      found.push_back(fmt::format("the standard domain has no operator {}",
                                  quoted_list(Strings(plugins_.begin(), plugins_.end()))));
    }
    if (found_stripped_) found.emplace_back("its weights are stripped");
    if (found_missing_data_) found.emplace_back("it names external data that was not read, and is not beside it");
    return found;
  }

 private:
  bool has_data_beside(const onnx::TensorProto& tensor) const {
    return std::ranges::any_of(tensor.external_data(), [&](const auto& entry) {
      std::error_code ignored;
      return entry.key() == "location" && is_regular_file(symlink_status(folder_ / entry.value(), ignored));
    });
  }

  void exempt_if_hollow(onnx::TensorProto& tensor) {
    if (is_marked_as_absent(tensor)) return;
    const bool is_unopened = tensor.data_location() == onnx::TensorProto::EXTERNAL;
    const bool is_stripped = !is_unopened && !tensor.has_raw_data() && tensor.doc_string().contains(kWeightlessMark);
    found_missing_data_ = found_missing_data_ || (is_unopened && !has_data_beside(tensor));
    found_stripped_ = found_stripped_ || is_stripped;
    if (is_unopened || is_stripped) mark_as_absent(tensor);
  }

  void visit(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    for (auto& node : nodes) {
      if (node.domain().empty() && onnx::OpSchemaRegistry::Schema(node.op_type()) == nullptr &&
          !functions_.contains(node.op_type())) {
        node.set_domain(kPluginDomain);
        found_plugin_ = true;
        plugins_.insert(node.op_type());
      }
      for (auto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) exempt_if_hollow(*attribute.mutable_t());
        if (!attribute.has_g()) continue;
        exempt_hollow_tensors(*attribute.mutable_g());
        visit(*attribute.mutable_g()->mutable_node());
      }
    }
  }

  Path folder_;
  std::set<std::string> functions_;
  std::set<std::string> plugins_;
  bool found_plugin_ = false;
  bool found_stripped_ = false;
  bool found_missing_data_ = false;
};

/// The checker wants a type and a rank for every input and output. Runtimes don't, and real files often lack them.
/// Returns the names of those that do.
Strings check_with_open_interface(onnx::ModelProto& proto) {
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
  return names;
}

Strings validate_whole(const Model& model, const std::function<bool(const Tensor&)>& is_external, const Path& folder) {
  google::protobuf::Arena arena;
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  model_to_proto(model, proto, [&](const Tensor& tensor, onnx::TensorProto& message) {
    if (is_external(tensor) || !may_steer_inference(tensor)) {
      mark_as_absent(message);
    } else {
      embed_tensor(tensor, message);
    }
  });
  Exemptions exemptions(proto, folder);
  exemptions.exempt_hollow_tensors(*proto.mutable_graph());
  exemptions.exempt_plugins(proto, *proto.mutable_graph()->mutable_node());
  for (auto& function : *proto.mutable_functions()) exemptions.exempt_plugins(function, *function.mutable_node());
  Strings unranked;
  try {
    unranked = check_with_open_interface(proto);
    infer_strictly(proto);
  } catch (const std::runtime_error& error) {
    fail("the result would not be valid ONNX, so it was not written: {}", trimmed(error.what()));
  }
  Strings objections = exemptions.objections();
  if (unranked.empty()) return objections;
  log::warning("The rank of {} is unknown. ONNX Runtime accepts that, but ONNX's checker doesn't",
               quoted_list(unranked));
  objections.push_back(fmt::format("the rank of {} is unknown", quoted_list(unranked)));
  return objections;
}

}  // namespace

bool may_steer_inference(const Tensor& tensor) {
  const bool is_list_of_sizes = tensor.rank() == 1 && tensor.dtype() == DType::Int64;
  return tensor.byte_size() <= (is_list_of_sizes ? 64 << 10 : 1024);
}

Strings validate_model(const Model& model, const std::function<bool(const Tensor&)>& is_external, const Path& folder) {
  // A large graph repeats its blocks, and libonnx would take longer over them than the rest of the conversion.
  constexpr size_t kFewestNodesToSample = 2000;
  if (model.graph->node_count() >= kFewestNodesToSample && model.functions.empty()) {
    try {
      return validate_whole(distinct_nodes(model), is_external, folder);
    } catch (const Error& error) {
      log::verbose("Its distinct nodes aren't valid by themselves: {}", error.what());
    }
  }
  return validate_whole(model, is_external, folder);
}

}  // namespace netgraft
