// For each subgraph, libonnx copies the types of all the values around it, so a model of many Ifs takes quadratic time.
// Here it is shown only those that the subgraph mentions.
#include "onnx/strict_inference.hpp"

#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace netgraft {
namespace {

using Scope = std::unordered_map<std::string, onnx::TypeProto*>;

void copy_mentioned(const onnx::GraphProto& graph, const Scope& outer, Scope& mentioned) {
  const auto copy = [&](const std::string& name) {
    if (const auto found = outer.find(name); found != outer.end()) mentioned.insert(*found);
  };
  for (const auto& info : graph.input()) copy(info.name());
  for (const auto& info : graph.output()) copy(info.name());
  for (const auto& tensor : graph.initializer()) copy(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) copy(tensor.values().name());
  for (const auto& node : graph.node()) {
    std::ranges::for_each(node.input(), copy);
    std::ranges::for_each(node.output(), copy);
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) copy_mentioned(attribute.g(), outer, mentioned);
    }
  }
}

/// While it lives, the subgraphs of the context's node see a scope that has only what they mention.
class NarrowedScope {
 public:
  explicit NarrowedScope(const onnx::shape_inference::InferenceContextImpl& context)
      : slot_(context.graphInferenceContext_->outer_scope_value_types_by_name), whole_(slot_) {
    for (const auto* graph : std::views::values(context.graphProtoAttributesByName_))
      copy_mentioned(*graph, *whole_, mentioned_);
    slot_ = &mentioned_;
  }
  NarrowedScope(const NarrowedScope&) = delete;
  NarrowedScope& operator=(const NarrowedScope&) = delete;
  ~NarrowedScope() { slot_ = whole_; }

 private:
  const Scope*& slot_;
  const Scope* whole_;
  Scope mentioned_;
};

class NarrowingRegistry final : public onnx::ISchemaRegistry {
 public:
  const onnx::OpSchema* GetSchema(const std::string& op, int version, const std::string& domain) const override {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Instance()->GetSchema(op, version, domain);
    if (schema == nullptr || (op != "If" && op != "Loop" && op != "Scan" && op != "SequenceMap")) return schema;
    const auto [entry, is_new] = narrowing_.try_emplace(schema, *schema);
    if (!is_new) return &entry->second;
    return &entry->second.TypeAndShapeInferenceFunction(
        [infer = schema->GetTypeAndShapeInferenceFunction()](onnx::InferenceContext& context) {
          // InferShapes() makes no other kind of context.
          const NarrowedScope scope(static_cast<const onnx::shape_inference::InferenceContextImpl&>(context));
          infer(context);
        });
  }

 private:
  mutable std::map<const onnx::OpSchema*, onnx::OpSchema> narrowing_;
};

}  // namespace

void infer_strictly(onnx::ModelProto& model) {
  const NarrowingRegistry registry;
  onnx::shape_inference::InferShapes(model, &registry, onnx::ShapeInferenceOptions(true, 1));
}

}  // namespace netgraft
