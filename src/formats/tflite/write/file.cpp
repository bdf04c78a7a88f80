#include "formats/tflite/write/file.hpp"

#include <ranges>
#include <unordered_set>

#include "formats/tflite/types.hpp"
#include "formats/tflite/write/buffers.hpp"
#include "formats/tflite/write/copies.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "formats/tflite/write/options.hpp"
#include "support/indexed.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

using flatbuffers::Offset;
using Indices = std::vector<int32_t>;

class Writer {
 public:
  explicit Writer(ScalesByValue scales) : scales_(std::move(scales)) {}

  Written write(const Model& model, const Path& path) {
    const Graph& graph = *model.graph;
    const Interface interface = add_subgraph(graph.inputs(), graph.nodes(), graph.outputs(), "main").second;
    std::vector<Offset<fb::NamedTensor>> inputs;
    std::vector<Offset<fb::NamedTensor>> outputs;
    for (const auto [x, index] : std::views::zip(graph.inputs(), interface.inputs))
      inputs.push_back(fb::CreateNamedTensorDirect(builder_, x->name.c_str(), index));
    for (const auto [i, index] : indexed(interface.outputs))
      outputs.push_back(fb::CreateNamedTensorDirect(builder_, graph.output_info(i).name.c_str(), index));
    const std::vector signatures{fb::CreateSignatureDirect(builder_, &inputs, &outputs, "serving_default")};

    std::vector<Offset<fb::NamedBuffer>> metadata;
    for (const auto& [key, text] : model.metadata) metadata.push_back(add_metadata(key, text));
    written_.has_offsets = buffers_.need_offsets();
    if (written_.has_offsets) {
      require_runtime({2, 14}, "weights beyond 2 GB");
      metadata.push_back(add_metadata("buffer_location", "outside flatbuffers"));
    }
    std::string runtime = fmt::format("{}.{}.0", written_.runtime.major, written_.runtime.minor);
    runtime.resize(16);
    metadata.push_back(add_metadata("min_runtime_version", runtime));
    const auto buffers = buffers_.add_tables(builder_);
    fb::FinishModelBuffer(builder_, fb::CreateModelDirect(builder_, 3, &codes_, &subgraphs_, "netgraft", &buffers,
                                                          &metadata, &signatures));
    written_.bytes = buffers_.write(builder_, path);
    return written_;
  }

 private:
  struct Interface {
    Indices inputs;
    Indices outputs;
  };
  struct Tensors {
    std::vector<Offset<fb::Tensor>> tables;
    std::unordered_map<const Value*, int32_t> indices;
  };

  Offset<fb::NamedBuffer> add_metadata(const std::string& key, const std::string& text) {
    return fb::CreateNamedBufferDirect(builder_, key.c_str(),
                                       buffers_.add(Tensor::owning(DType::UInt8, {std::ssize(text)}, text)));
  }

  void require_runtime(Release release, const std::string& cause) {
    if (release > written_.runtime) std::tie(written_.runtime, written_.newest_operator) = std::pair(release, cause);
  }

  Offset<fb::Quantization> add_quantization(const Scales& scales, const std::string& name, Tensors& tensors) {
    if (scales.block > 0) {
      const int32_t index = add_tensor(Type::of(scales.scales), name + "_scales", scales.scales, 0, tensors);
      const auto blocks = fb::CreateBlockwise(builder_, index, -1, static_cast<int32_t>(scales.block));
      return fb::CreateQuantization(builder_, 0, 0, 0, 0, fb::QuantizationDetails::Blockwise, blocks.Union());
    }
    const auto steps = scales.scales.reals() | std::ranges::to<std::vector<float>>();
    const Ints zeros = scales.zero_points.ints();
    return fb::CreateQuantizationDirect(builder_, nullptr, nullptr, &steps, &zeros, fb::QuantizationDetails::NONE, 0,
                                        static_cast<int32_t>(scales.axis));
  }

  int32_t add_tensor(const Type& type, const std::string& name, const std::optional<Tensor>& content,
                     Offset<fb::Quantization> quantization, Tensors& tensors) {
    Indices sizes;
    Indices signature;
    for (const Dim size : type.shape.value()) {
      sizes.push_back(static_cast<int32_t>(size.constant().value_or(1)));
      signature.push_back(static_cast<int32_t>(size.constant().value_or(-1)));
    }
    tensors.tables.push_back(fb::CreateTensorDirect(builder_, &sizes, type_code(type.dtype),
                                                    content ? buffers_.add(*content) : 0, name.c_str(), quantization,
                                                    false, 0, sizes == signature ? nullptr : &signature, true));
    return static_cast<int32_t>(tensors.tables.size() - 1);
  }

  Indices indices_of(const Values& values, Tensors& tensors) {
    Indices indices;
    for (const Value* x : values) {
      if (x != nullptr && !tensors.indices.contains(x)) {
        const auto quantization = scales_.contains(x) ? add_quantization(scales_.at(x), x->name, tensors) : 0;
        const int32_t index = add_tensor(x->type, x->name, x->constant, quantization, tensors);
        tensors.indices[x] = index;
      }
      indices.push_back(x != nullptr ? tensors.indices.at(x) : -1);
    }
    return indices;
  }

  uint32_t code_for(const Node& node) {
    const std::string op = uppercase(node.op);
    const auto [version, since] = version_of(node);
    require_runtime(since, op);
    const auto [entry, is_new] = code_indices_.try_emplace({op, version}, codes_.size());
    if (is_new) {
      constexpr int kLastOldCode = 127;
      const auto code = *std::ranges::find(fb::EnumValuesBuiltin(), op, fb::EnumNameBuiltin);
      codes_.push_back(fb::CreateOperatorCode(
          builder_, static_cast<int8_t>(std::min(std::to_underlying(code), kLastOldCode)), 0, version, code));
    }
    return entry->second;
  }

  /// Subgraphs read nothing from outside, so what a region captures is passed to it. A loop carries it along.
  void add_regions(const Node& node, Values& operands, Values& results, Attributes& options) {
    Values captures = node.captures();
    std::erase_if(captures, [](const Value* x) { return x->constant.has_value(); });
    const auto with_captures = [&](Values values) {
      values.insert(values.end(), captures.begin(), captures.end());
      return values;
    };
    operands = with_captures(operands);
    if (node.op == "if") {
      for (const Region& region : node.regions())
        options.set(
            {region.name, add_subgraph(captures, region.graph->nodes(), region.graph->outputs(), region.name).first});
      return;
    }
    const Graph& body = node.region("body");
    Value* goes_on = spares_.add_input("goes_on", operands[0]->type);
    Values state = with_captures(body.inputs());
    state.insert(state.begin(), goes_on);
    Builder b(spares_, kLoweringOpset);
    Value* verdict = copy_of(b, goes_on, {});
    options.set({"cond", add_subgraph(state, {verdict->producer()}, {verdict}, "cond").first});
    options.set({"body", add_subgraph(state, body.nodes(), with_captures(body.outputs()), "body").first});
    results.insert(results.begin(), spares_.add_input("has_ended", goes_on->type));
    for (const Value* x : captures) {
      results.push_back(spares_.add_input(x->name + "_after_loop", x->type));
      if (scales_.contains(x)) scales_.emplace(results.back(), scales_.at(x));
    }
  }

  Offset<fb::Operator> add_operator(const Node& node, Tensors& tensors) {
    Values operands = node.inputs();
    Values results = node.outputs();
    Attributes options = node.attributes;
    options.set({"result_count", node.output_count()});
    options.set({"result_type", type_code(node.output()->dtype())});
    if (!node.regions().empty()) add_regions(node, operands, results, options);
    const Indices inputs = indices_of(operands, tensors);
    const Indices outputs = indices_of(results, tensors);
    const uint32_t code = code_for(node);
    const auto [kind, table] = add_options(builder_, uppercase(node.op), options);
    return fb::CreateOperatorDirect(builder_, code, &inputs, &outputs, kind, table);
  }

  std::pair<int64_t, Interface> add_subgraph(const Values& inputs, const std::vector<Node*>& nodes,
                                             const Values& outputs, const std::string& name) {
    const auto index = std::ssize(subgraphs_);
    subgraphs_.emplace_back();
    Tensors tensors;
    Interface interface{indices_of(inputs, tensors)};
    std::vector<Offset<fb::Operator>> operators;
    for (const Node* node : nodes) operators.push_back(add_operator(*node, tensors));
    interface.outputs = indices_of(outputs, tensors);
    subgraphs_[index] = fb::CreateSubgraphDirect(builder_, &tensors.tables, &interface.inputs, &interface.outputs,
                                                 &operators, name.c_str());
    return {index, interface};
  }

  flatbuffers::FlatBufferBuilder builder_;
  Buffers buffers_;
  ScalesByValue scales_;
  /// Owns the tensors that only the file has.
  Graph spares_;
  std::vector<Offset<fb::OperatorCode>> codes_;
  std::map<std::pair<std::string, int>, uint32_t> code_indices_;
  std::vector<Offset<fb::Subgraph>> subgraphs_;
  Written written_;
};

}  // namespace

void name_tensors(Graph& graph) {
  std::unordered_map<std::string, int> counts;
  std::unordered_set<const Value*> named;
  const auto give_name = [&](Value* x, const std::string& wish) {
    if (x == nullptr || !named.insert(x).second) return;
    std::string name = wish;
    while (counts[name]++ > 0) name = fmt::format("{}_{}", wish, counts[wish]++);
    x->name = name;
  };
  for (Value* x : graph.inputs()) give_name(x, x->name);
  for (size_t i = 0; i < graph.outputs().size(); ++i) give_name(graph.outputs()[i], graph.output_info(i).name);
  for (const Node* node : graph.all_nodes()) {
    const std::string stem = node->origin ? node->origin->name : lowercase(node->op);
    for (Value* y : node->outputs())
      give_name(y, y->name.empty() ? fmt::format("{}/{}", stem, lowercase(node->op)) : y->name);
    for (Value* x : node->inputs()) give_name(x, x == nullptr || x->name.empty() ? "c" : x->name);
  }
}

Written write_model(Model& model, const Path& path) {
  ScalesByValue scales = add_copies(*model.graph);
  name_tensors(*model.graph);
  return Writer(std::move(scales)).write(model, path);
}

}  // namespace netgraft::tflite
