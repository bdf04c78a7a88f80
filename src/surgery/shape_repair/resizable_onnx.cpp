// A copy of an ONNX graph is inferred at the old sizes, and then anew node by node, each after its repair.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "analysis/iteration.hpp"
#include "ir/copy_model.hpp"
#include "ir/sources.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "surgery/shape_repair/resizable.hpp"

namespace netgraft::shape_repair {
namespace {

class Walk {
 public:
  Walk(Model& model, SizeRepair& repair) : graph_(*model.graph), opset_(model.opset()), repair_(repair) {
    for (const Node* node : graph_.all_nodes()) old_[node] = snapshot_of(*node, opset_);
  }

  void run(const std::vector<Type>& inputs) {
    for (const auto& [input, type] : std::views::zip(graph_.inputs(), inputs)) {
      if (input->type != type) affected_.insert(input);
      input->type = type;
    }
    visit(graph_);
  }

 private:
  void visit(Graph& graph) {
    for (Node* node : graph.nodes()) {
      if (node->is_used()) in_context([&] { return node->describe(); }, [&] { visit(*node); });
    }
  }

  void visit(Node& node) {
    const NodeChange change{node, old_.at(&node), opset_};
    const bool is_affected =
        std::ranges::any_of(operands_of(node), [&](const Value* value) { return affected_.contains(value); });
    const size_t repairs = repair_.repairs;
    repair_.repair(change);
    if (!is_affected && repair_.repairs == repairs) return;
    visit_regions(change);
    const bool is_inferable = node.is_standard() && is_standard_operator(node.op);
    for (Value* output : node.outputs()) {
      affected_.insert(output);
      output->elements.reset();
      if (output->has_rank())
        output->type.shape = is_inferable ? std::nullopt : std::optional(unknown_shape(output->rank()));
    }
    infer_node(node, opset_);
    repair_.note_results(change);
    repair_.check_operator(node, change.old, node.inputs(), node.outputs());
  }

  void visit_regions(const NodeChange& change) {
    const Node& node = change.node;
    if (const auto condition = node.is("If") ? constant_scalar(node.input(0)) : std::nullopt)
      return visit(node.region(*condition != 0 ? "then_branch" : "else_branch"));
    if (iterates(node, opset_)) pass_arguments(change);
    for (const Region& region : node.regions()) visit(*region.graph);
  }

  void pass_arguments(const NodeChange& change) {
    const Iteration iteration(change.node);
    for (size_t i = iteration.first_input; i < change.node.inputs().size(); ++i) {
      const Value* given = change.node.input(i);
      Value* argument = iteration.body.inputs()[i];
      if (!affected_.contains(given)) continue;
      affected_.insert(argument);
      const Shape* old = change.old_shape(i);
      if (old == nullptr || !argument->has_rank()) continue;
      Ints axes = axis_range(0, given->rank());
      if (iteration.is_scanned(i)) axes.erase(axes.begin() + normalize_axis(iteration.input_axis(i), given->rank()));
      for (auto [size, axis] : std::views::zip(*argument->type.shape, axes)) {
        if (size == (*old)[axis]) size = given->dim(axis);
      }
    }
  }

  Graph& graph_;
  int opset_;
  SizeRepair& repair_;
  std::unordered_map<const Node*, Snapshot> old_;
  /// The values that depend on a changed input or on a repair.
  std::unordered_set<const Value*> affected_;
};

class ResizableOnnx : public Resizable {
 public:
  explicit ResizableOnnx(const Model& model) : model_(model) {}

  bool is_translated() const override { return false; }

  Model at_old_sizes(const std::vector<Type>& inputs) override {
    old_inputs_ = inputs;
    return inferred_copy();
  }

  Model repaired(const std::vector<Type>& inputs, SizeRepair& repair) override {
    Model model = inferred_copy();
    Walk(model, repair).run(inputs);
    return model;
  }

 private:
  Model inferred_copy() const {
    Model model = copy_model(model_);
    set_input_types(*model.graph, old_inputs_);
    infer_model(model);
    return model;
  }

  const Model& model_;
  std::vector<Type> old_inputs_;
};

}  // namespace

std::unique_ptr<Resizable> resizable_onnx(const Model& model) { return std::make_unique<ResizableOnnx>(model); }

}  // namespace netgraft::shape_repair
