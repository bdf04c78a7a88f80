#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <onnx/defs/parser.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "ir/edit.hpp"
#include "onnx/external_data.hpp"
#include "onnx/extras.hpp"
#include "onnx/io.hpp"
#include "onnx/proto.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    const std::string domain = canonical_domain(entry.domain());
    opsets.set(domain, std::max(opsets.version(domain), static_cast<int>(entry.version())));
  }
  return opsets;
}

/// Exporters use a few words for "any size" that don't claim two sizes are the same.
bool is_real_symbol(const std::string& name) {
  const std::string word = lowercase(name);
  return !word.empty() && (std::isalpha(static_cast<unsigned char>(word[0])) != 0 || word[0] == '_') &&
         word != "none" && word != "unknown" && word != "unk" && word != "dynamic";
}

Type declared_type(const onnx::TypeProto& proto, bool trust_names) {
  // A name that repeats within one shape, as in [N,3,N,N], is as often a lazy label as a fact.
  std::unordered_set<std::string> seen;
  return type_from_proto(proto, [&](const std::string& name) {
    return trust_names && is_real_symbol(name) && seen.insert(name).second ? Dim::named(name) : Dim::unknown();
  });
}

/// Whether it says anything that a Type with untrusted names doesn't hold.
bool says_more_than_type(const onnx::ValueInfoProto& info) {
  const auto is_labelled = [](const auto& dim) { return dim.has_dim_param() || dim.has_denotation(); };
  return info.has_doc_string() || info.metadata_props_size() > 0 || info.type().has_denotation() ||
         !info.type().has_tensor_type() || std::ranges::any_of(info.type().tensor_type().shape().dim(), is_labelled);
}

TensorProto annotations_of(const TensorProto& proto) {
  TensorProto rest;
  if (proto.has_doc_string()) rest.set_doc_string(proto.doc_string());
  *rest.mutable_metadata_props() = proto.metadata_props();
  return rest;
}

bool is_external(const TensorProto& proto) { return proto.data_location() == TensorProto::EXTERNAL; }

bool has_external_part(const onnx::SparseTensorProto& sparse) {
  return is_external(sparse.values()) || is_external(sparse.indices());
}

constexpr const char* kUnparsable = "the file is corrupt: it doesn't parse as an ONNX model";

/// The main graph's nodes and the like are parsed one at a time, since messages take many times the room of their
/// bytes.
template <typename Message>
class UnparsedList {
 public:
  void add(std::string_view bytes) { items_.push_back(bytes); }
  int size() const { return static_cast<int>(items_.size()); }
  /// Valid until the next call.
  Message& operator[](int index) {
    require(current_.ParseFromString(items_[index]), "{}", kUnparsable);
    return current_;
  }

 private:
  std::vector<std::string_view> items_;
  Message current_;
};

struct MainLists {
  UnparsedList<onnx::NodeProto> nodes;
  UnparsedList<TensorProto> initializers;
  UnparsedList<onnx::ValueInfoProto> infos;
};

/// Parses all but those lists.
MainLists parse_outline(std::string_view model, onnx::ModelProto& proto) {
  MainLists lists;
  std::string rest_of_model;
  std::string rest_of_graph;
  while (!model.empty()) {
    const wire::Field part = wire::take_field(model);
    if (!part.delimited || part.number != onnx::ModelProto::kGraphFieldNumber) {
      rest_of_model += part.whole;
      continue;
    }
    proto.mutable_graph();
    for (std::string_view graph = part.content; !graph.empty();) {
      const wire::Field field = wire::take_field(graph);
      switch (field.delimited ? field.number : 0) {
        case onnx::GraphProto::kNodeFieldNumber:
          lists.nodes.add(field.content);
          break;
        case onnx::GraphProto::kInitializerFieldNumber:
          lists.initializers.add(field.content);
          break;
        case onnx::GraphProto::kValueInfoFieldNumber:
          lists.infos.add(field.content);
          break;
        default:
          rest_of_graph += field.whole;
      }
    }
  }
  require(proto.MergeFromString(rest_of_model), "{}", kUnparsable);
  require(!proto.has_graph() || proto.mutable_graph()->MergeFromString(rest_of_graph), "{}", kUnparsable);
  return lists;
}

/// Takes the messages apart as it goes: what is left of each becomes its `extras`.
class Reader {
 public:
  Reader(const FileRange& file, const Path& path, const OnnxReadOptions& options)
      : skeleton_(file, model_layout()),
        external_(path, options.external_data_folder, options.ignore_external_data),
        options_(options) {}

  Model read() {
    google::protobuf::Arena arena;
    auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
    MainLists lists = parse_outline(skeleton_.bytes(), proto);
    require(proto.has_graph(), "the file is truncated or corrupt: it has no graph");
    require(proto.opset_import_size() > 0, "the file is truncated or too old: it states no opset");
    Model model{.opsets = read_opsets(proto.opset_import()),
                .ir_version = proto.ir_version(),
                .producer_name = proto.producer_name(),
                .producer_version = proto.producer_version(),
                .doc_string = proto.doc_string()};
    for (const auto& entry : proto.metadata_props()) model.metadata.emplace_back(entry.key(), entry.value());
    initializers_are_inputs_ = proto.ir_version() < 4;
    read_graph(*proto.mutable_graph(), lists.nodes, lists.initializers, lists.infos, *model.graph);
    if (may_be_unsorted_) sort_topologically(*model.graph);
    for (auto& function : *proto.mutable_functions()) {
      in_context([name = function.name()] { return fmt::format("function '{}'", name); },
                 [&] { model.functions.push_back(read_function(function)); });
    }
    proto.clear_graph();
    proto.clear_functions();
    proto.clear_opset_import();
    proto.clear_ir_version();
    proto.clear_producer_name();
    proto.clear_producer_version();
    proto.clear_doc_string();
    proto.clear_metadata_props();
    model.extras = proto.SerializeAsString();
    return model;
  }

 private:
  /// The keys are views of the values' names.
  using Scope = absl::flat_hash_map<std::string_view, Value*>;

  void define(Value* value) {
    require(scopes_.back().emplace(value->name, value).second, "the name '{}' is given to two tensors; rename one",
            value->name);
  }

  Value* find(const std::string& name) const {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      if (const auto found = scopes_[depth].find(name); found != scopes_[depth].end()) return found->second;
    }
    fail("nothing produces the tensor '{}'", name);
  }

  void report_data_file(const TensorProto& proto) {
    if (!is_external(proto)) return;
    const Path& file = external_.path_of(proto);
    if (options_.on_data_file) options_.on_data_file(file);
  }

  Tensor read_tensor(const TensorProto& proto) {
    std::optional<FileRange> raw;
    if (is_external(proto)) {
      raw = external_.find(proto, byte_size(dtype_from_onnx(proto.data_type()), proto.dims()));
    } else if (proto.has_raw_data()) {
      raw = skeleton_.payload(proto.raw_data());
    }
    return tensor_from_proto(proto, raw);
  }

  /// An initializer that is written back as it stands: its weights were stripped, or are not to be opened.
  bool is_hollow(const TensorProto& proto) const {
    if (is_external(proto)) return options_.ignore_external_data;
    return proto.doc_string().contains(kWeightlessMark) && element_count(proto.dims()) > 0 &&
           (proto.has_raw_data() ? skeleton_.payload(proto.raw_data()).size() == 0
                                 : proto.int32_data_size() + proto.int64_data_size() + proto.float_data_size() == 0);
  }

  void read_initializer(TensorProto& proto, Graph& graph, Value* listed_input) {
    const std::string name = proto.name();
    Value* value = listed_input;
    report_data_file(proto);
    if (is_hollow(proto)) {
      if (value == nullptr) {
        define(value = graph.add_opaque_constant(name, {dtype_from_onnx(proto.data_type()), to_shape(proto.dims())}));
      }
      proto.clear_raw_data();
    } else {
      Tensor tensor =
          in_context([&] { return fmt::format("initializer '{}'", name); }, [&] { return read_tensor(proto); });
      if (value != nullptr) {
        value->default_value = std::move(tensor);
      } else {
        define(value = graph.add_constant(std::move(tensor), name));
      }
      proto = annotations_of(proto);
    }
    if (proto.ByteSizeLong() == 0) return;
    onnx::GraphProto holder;
    *holder.add_initializer() = proto;
    value->initializer_extras = holder.SerializeAsString();
  }

  void read_sparse_initializer(const onnx::SparseTensorProto& sparse, Graph& graph) {
    const std::string& name = sparse.values().name();
    require(!has_external_part(sparse),
            "sparse initializer '{}' has external data, which is not supported; save it inline", name);
    const auto listed = scopes_.back().find(name);
    Value* value = listed != scopes_.back().end() && !has_initializer(*listed->second) ? listed->second : nullptr;
    if (value == nullptr) {
      define(value = graph.add_opaque_constant(
                 name, {dtype_from_onnx(sparse.values().data_type()), to_shape(sparse.dims())}));
    }
    onnx::GraphProto holder;
    *holder.add_sparse_initializer() = sparse;
    value->initializer_extras = holder.SerializeAsString();
  }

  void read_inputs(onnx::GraphProto& proto, auto& initializers, Graph& graph) {
    absl::flat_hash_set<std::string> not_inputs;
    if (initializers_are_inputs_) {
      for (int i = 0; i < initializers.size(); ++i) not_inputs.insert(initializers[i].name());
    }
    for (auto& info : *proto.mutable_input()) {
      if (not_inputs.contains(info.name())) continue;
      Value* input = graph.add_input(info.name(), declared_type(info.type(), graph.parent() == nullptr));
      input->extras = info.SerializeAsString();
      define(input);
    }
    for (int i = 0; i < initializers.size(); ++i) {
      TensorProto& tensor = initializers[i];
      const auto listed = scopes_.back().find(tensor.name());
      Value* input = listed != scopes_.back().end() ? listed->second : nullptr;
      require(input == nullptr || !has_initializer(*input), "the name '{}' is given to two initializers; rename one",
              tensor.name());
      read_initializer(tensor, graph, input);
    }
    for (const auto& sparse : proto.sparse_initializer()) read_sparse_initializer(sparse, graph);
  }

  Attribute read_attribute(AttributeProto& proto) {
    const bool reference = !proto.ref_attr_name().empty();
    std::optional<AttributeValue> value = reference ? std::nullopt : plain_attribute_from_proto(proto);
    report_data_file(proto.t());
    const bool unopened = is_external(proto.t()) && options_.ignore_external_data;
    if (!value && !reference && !unopened && proto.type() == AttributeProto::TENSOR) value = read_tensor(proto.t());
    if (!value) {
      require(!has_external_part(proto.sparse_tensor()) && std::ranges::none_of(proto.tensors(), is_external) &&
                  std::ranges::none_of(proto.sparse_tensors(), has_external_part),
              "attribute '{}' has external data, which is supported only for one dense tensor; save it inline",
              proto.name());
      require((unopened || !proto.has_t()) && !proto.has_g() && proto.graphs_size() == 0,
              "attribute '{}' has no type, or is a list of graphs, which is not supported", proto.name());
      return {proto.name(), OpaqueAttribute{.serialized = proto.SerializeAsString(), .is_reference = reference}};
    }
    Attribute attribute(proto.name(), std::move(*value));
    AttributeProto rest;
    if (proto.has_doc_string()) rest.set_doc_string(proto.doc_string());
    if (proto.has_t()) *rest.mutable_t() = annotations_of(proto.t());
    if (!proto.t().name().empty()) rest.mutable_t()->set_name(proto.t().name());
    attribute.extras = rest.SerializeAsString();
    return attribute;
  }

  /// Whether the node reads only what the graph has defined so far.
  bool is_ready(const onnx::NodeProto& proto) const {
    const auto is_defined = [&](const std::string& name) { return name.empty() || scopes_.back().contains(name); };
    return std::ranges::all_of(proto.input(), is_defined) &&
           std::ranges::none_of(proto.attribute(), &AttributeProto::has_g);
  }

  void connect(onnx::NodeProto& proto, Node& node) {
    Values inputs;
    inputs.reserve(proto.input_size());
    for (const std::string& name : proto.input()) inputs.push_back(name.empty() ? nullptr : find(name));
    node.set_inputs(std::move(inputs));
    for (auto& attribute : *proto.mutable_attribute()) {
      if (attribute.type() == AttributeProto::GRAPH && attribute.ref_attr_name().empty()) {
        read_graph(*attribute.mutable_g(), node.add_region(attribute.name()));
      } else {
        node.attributes.set(read_attribute(attribute));
      }
    }
    // ONNX's own inference rejects this operator unless its default is spelled out.
    if (node.is("MeanVarianceNormalization") && node.attributes.empty()) node.attributes.set({"axes", Ints{0, 2, 3}});
    proto.clear_input();
    proto.clear_output();
    proto.clear_name();
    proto.clear_op_type();
    proto.clear_domain();
    proto.clear_overload();
    proto.clear_attribute();
    node.extras = proto.SerializeAsString();
  }

  /// Real files are not always in dependency order, so from the first node that may not be, connecting waits.
  void read_nodes(auto& protos, auto& infos, Graph& graph) {
    std::vector<Node*> waiting;
    for (int index = 0; index < protos.size(); ++index) {
      onnx::NodeProto& proto = protos[index];
      const bool waits = !waiting.empty() || !is_ready(proto);
      Node* node = graph.add_node(proto.op_type(), {}, proto.output_size());
      node->domain = canonical_domain(proto.domain());
      node->name = proto.name();
      node->overload = proto.overload();
      for (int i = 0; i < proto.output_size(); ++i) {
        Value* output = node->output(i);
        output->name = proto.output(i);
        output->omitted = output->name.empty();
        if (!output->omitted) define(output);
      }
      if (waits) {
        waiting.push_back(node);
      } else {
        in_context([&] { return node->describe(); }, [&] { connect(proto, *node); });
      }
    }
    int index = protos.size() - static_cast<int>(waiting.size());
    for (Node* node : waiting) {
      may_be_unsorted_ = true;
      in_context([&] { return node->describe(); }, [&] { connect(protos[index++], *node); });
    }
    for (int i = 0; i < infos.size(); ++i) {
      const onnx::ValueInfoProto& info = infos[i];
      const auto found = scopes_.back().find(info.name());
      if (found == scopes_.back().end() || found->second->is_input()) continue;
      Value& value = *found->second;
      if (value.producer() != nullptr) value.type = declared_type(info.type(), false);
      if (value.producer() == nullptr || says_more_than_type(info)) value.extras = info.SerializeAsString();
    }
  }

  void read_graph(onnx::GraphProto& proto, Graph& graph) {
    read_graph(proto, *proto.mutable_node(), *proto.mutable_initializer(), proto.value_info(), graph);
  }

  void read_graph(onnx::GraphProto& proto, auto& nodes, auto& initializers, auto& infos, Graph& graph) {
    scopes_.emplace_back(initializers.size() + nodes.size());
    graph.name = proto.name();
    read_inputs(proto, initializers, graph);
    read_nodes(nodes, infos, graph);
    for (const auto& info : proto.output()) {
      Value* value = find(info.name());
      if (!value->type.is_known()) value->type = declared_type(info.type(), false);
      graph.add_output(value, {info.name(), declared_type(info.type(), true), info.SerializeAsString()});
    }
    scopes_.pop_back();
    proto.clear_name();
    proto.clear_node();
    proto.clear_input();
    proto.clear_output();
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_value_info();
    graph.extras = proto.SerializeAsString();
  }

  Function read_function(onnx::FunctionProto& proto) {
    Function function{.name = proto.name(),
                      .domain = canonical_domain(proto.domain()),
                      .overload = proto.overload(),
                      .opsets = read_opsets(proto.opset_import())};
    Graph& body = *function.body;
    scopes_.emplace_back();
    for (const std::string& name : proto.input()) define(body.add_input(name, {}));
    read_nodes(*proto.mutable_node(), proto.value_info(), body);
    for (const std::string& name : proto.output()) body.add_output(find(name), {.name = name});
    scopes_.pop_back();
    sort_topologically(body);
    proto.clear_input();
    proto.clear_output();
    proto.clear_node();
    proto.clear_opset_import();
    const auto is_inner = [&](const onnx::ValueInfoProto& info) {
      return !std::ranges::contains(body.inputs(), info.name(), &Value::name);
    };
    auto& infos = *proto.mutable_value_info();
    infos.erase(std::ranges::remove_if(infos, is_inner).begin(), infos.end());
    function.extras = proto.SerializeAsString();
    return function;
  }

  wire::Skeleton skeleton_;
  ExternalData external_;
  const OnnxReadOptions& options_;
  bool initializers_are_inputs_ = false;
  bool may_be_unsorted_ = false;
  std::vector<Scope> scopes_;
};

}  // namespace

Model read_onnx(const Path& path, const OnnxReadOptions& options) {
  note_input({path, InputFile::Kind::OnnxModel});
  return Reader(FileRange::open(path), path, options).read();
}

Model model_from_proto(const onnx::ModelProto& proto) {
  return Reader(FileRange::of(proto.SerializeAsString()), "", {}).read();
}

Model parse_onnx_text(std::string_view text) {
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, std::string(text).c_str());
  require(status.IsOK(), "{}", status.ErrorMessage());
  return model_from_proto(proto);
}

}  // namespace netgraft
