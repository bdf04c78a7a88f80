#include "formats/onnx/write/missing_kernels.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>
#include <unordered_set>

#include "builder/calls.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "runtime/session.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

using OpSet = std::unordered_set<std::string_view>;

/// Whether the kernel is sure to be there. Any doubt costs only the time to ask.
bool is_commonplace(const Node& node) {
  static const OpSet any_type = {"Cast",  "Concat", "Constant", "Flatten", "Gather",    "Identity", "Reshape",
                                 "Shape", "Size",   "Slice",    "Squeeze", "Transpose", "Unsqueeze"};
  static const OpSet masks = {
      "And", "Compress", "ConstantOfShape", "Equal", "Expand", "GatherElements", "GatherND", "NonZero",
      "Not", "Or",       "Split",           "Tile",  "Xor"};
  static const OpSet integers = {"Abs",
                                 "Add",
                                 "ArgMax",
                                 "Clip",
                                 "CumSum",
                                 "Div",
                                 "Greater",
                                 "Less",
                                 "GreaterOrEqual",
                                 "LessOrEqual",
                                 "Max",
                                 "Min",
                                 "Mod",
                                 "Mul",
                                 "Neg",
                                 "Pad",
                                 "Range",
                                 "ReduceMax",
                                 "ReduceMin",
                                 "ReduceProd",
                                 "ReduceSum",
                                 "ScatterND",
                                 "ScatterElements",
                                 "Sign",
                                 "Sub",
                                 "Where"};
  static const OpSet rare = {"Bernoulli",     "DeformConv",        "EyeLike",      "GlobalLpPool",
                             "MaxRoiPool",    "Multinomial",       "RandomNormal", "RandomNormalLike",
                             "RandomUniform", "RandomUniformLike", "RoiAlign"};
  const DType dtype = kernel_type(node);
  if (dtype == DType::Undefined || any_type.contains(node.op) || !node.regions().empty()) return true;
  // The runtime computes in float32 what it lacks for float16.
  if (dtype == DType::Float32 || dtype == DType::Float16) return !rare.contains(node.op);
  if (dtype == DType::Int64 || dtype == DType::Int32) return masks.contains(node.op) || integers.contains(node.op);
  return dtype == DType::Bool && masks.contains(node.op);
}

std::vector<MissingKernel> missing_in(const Model& model) {
  std::vector<MissingKernel> missing;
  for (const Node* node : nodes_without_cpu_kernel(model)) {
    const DType dtype = kernel_type(*node);
    auto entry =
        std::ranges::find_if(missing, [&](const auto& one) { return one.op == node->op && one.dtype == dtype; });
    if (entry == missing.end()) entry = missing.insert(entry, {node->op, dtype, 0, node->describe()});
    ++entry->count;
  }
  return missing;
}

std::string_view advice_on_kernel(DType dtype) {
  if (dtype == DType::BFloat16) return "For a CPU, convert with --fp32 or --fp16.";
  if (dtype == DType::Float64)
    return "For a CPU, export the model in float32, or name those nodes in --layer-precisions NODE:float32.";
  return "Another --opset, another type in the source, or another execution provider may have one.";
}

}  // namespace

DType kernel_type(const Node& node) {
  const Value* data = node.input(node.op == "Where" ? 1 : 0);
  if (data == nullptr || node.op == "ConstantOfShape" || node.op == "DequantizeLinear") return node.output()->dtype();
  return data->dtype();
}

bool lacks_cpu_kernel(const Node& node, int opset) {
  Model model;
  model.opsets.set("", opset);
  Graph& graph = *model.graph;
  ValueMap map;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || map.contains(input)) continue;
    if (input->dtype() == DType::Undefined) return false;
    map[input] = graph.add_input(fmt::format("input{}", graph.inputs().size()), input->type);
  }
  for (Value* output : clone_node(node, graph, nullptr, map)->outputs()) {
    if (!output->omitted) graph.add_output(output, {.name = fmt::format("output{}", output->index())});
  }
  try {
    const Session session(model);
  } catch (const Error& error) {
    log::verbose("{} doesn't load: {}", node.describe(), error.what());
    const std::string_view message = error.what();
    return message.contains("Could not find an implementation") || message.contains("Failed to find kernel");
  }
  return false;
}

std::vector<Node*> nodes_without_cpu_kernel(const Model& model) {
  std::vector<Node*> nodes;
  std::map<std::pair<std::string, std::vector<DType>>, bool> answers;
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is_standard() || node->output_count() == 0 || is_commonplace(*node) || !is_standard_operator(node->op))
      continue;
    std::vector<DType> types{node->output()->dtype()};
    for (const Value* input : node->inputs()) types.push_back(input != nullptr ? input->dtype() : DType::Undefined);
    const auto [answer, is_new] = answers.try_emplace({node->op, types});
    if (is_new) answer->second = lacks_cpu_kernel(*node, model.opset());
    if (answer->second) nodes.push_back(node);
  }
  return nodes;
}

std::vector<MissingKernel> missing_cpu_kernels(const Model& model) {
  // A function's body has no types until it stands in the place of a call.
  const auto passes_rare_floats = [&](const Node* node) {
    const auto is_rare = [](const Value* x) {
      return x != nullptr && (x->dtype() == DType::BFloat16 || x->dtype() == DType::Float64);
    };
    return (std::ranges::any_of(node->inputs(), is_rare) || std::ranges::any_of(node->outputs(), is_rare)) &&
           model.callee(*node) != nullptr;
  };
  if (model.functions.empty() || std::ranges::none_of(model.graph->all_nodes(), passes_rare_floats))
    return missing_in(model);
  Model inlined = copy_model(model);
  try {
    inline_calls(inlined, [](const Node&) { return true; });
  } catch (const Error& error) {
    log::verbose("The kernels of functions aren't looked for: {}", error.what());
    return missing_in(model);
  }
  return missing_in(inlined);
}

std::string describe(const std::vector<MissingKernel>& kernels) {
  std::map<DType, Strings> ops;
  for (const MissingKernel& kernel : kernels) ops[kernel.dtype].push_back(kernel.op);
  std::string lines;
  for (const auto& [dtype, names] : ops) {
    const MissingKernel& first = *std::ranges::find(kernels, dtype, &MissingKernel::dtype);
    lines += fmt::format("  ONNX Runtime has no CPU kernel for {} in {}, so it can't load {}.\n    {}\n",
                         fmt::join(names, ", "), dtype, first.example, advice_on_kernel(dtype));
  }
  return lines;
}

}  // namespace netgraft
