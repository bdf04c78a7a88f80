// The IR as a ModelProto without weights. All naming happens here.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

#include <deque>
#include "onnx/io.hpp"
#include "onnx/proto.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void restore(const std::string& extras, google::protobuf::MessageLite& proto) {
  if (!extras.empty()) ensure(proto.MergeFromString(extras), "stored extras don't parse");
}

std::string spell_if_named(Dim dim) { return dim.is_named() ? dim.to_string() : ""; }

/// ONNX Runtime hands a value the oldest free buffer of the same stated shape, which has left the cache by then. Where
/// windows or heads are merged into the batch there are many of those, and it runs faster if it isn't told the batch.
bool merges_into_batch(const Graph& graph) {
  const auto starts_with_multiple = [](const Value* value) {
    return value->has_rank() && value->rank() > 0 && value->dim(0).is_multiple();
  };
  return std::ranges::any_of(
      graph.nodes(), [&](const Node* node) { return std::ranges::any_of(node->outputs(), starts_with_multiple); });
}

Type with_open_batch(Type type) {
  if (type.shape && !type.shape->empty() && !type.shape->front().is_constant()) type.shape->front() = Dim::unknown();
  return type;
}

void write_opsets(const Opsets& opsets, Repeated<onnx::OperatorSetIdProto>& imports) {
  for (const auto& [domain, version] : opsets.imports) {
    auto& entry = *imports.Add();
    entry.set_domain(domain);
    entry.set_version(version);
  }
}

/// Hands out names that are unique among those of a graph and of the graphs around it.
class Names {
 public:
  /// `store` keeps the names that are made up.
  explicit Names(std::deque<std::string>& store, const Names* outer = nullptr) : store_(store), outer_(outer) {}

  /// `name` must outlive this.
  bool claim(const std::string& name) { return !name.empty() && !is_taken_outside(name) && taken_.insert(name).second; }

  void reserve(size_t count) { taken_.reserve(count); }

  const std::string& fresh(const std::string& wish) {
    std::string& name = store_.emplace_back(wish);
    while (!claim(name)) name = fmt::format("{}_{}", wish, ++suffixes_[wish]);
    return name;
  }

 private:
  bool is_taken_outside(const std::string& name) const {
    return outer_ != nullptr && (outer_->taken_.contains(name) || outer_->is_taken_outside(name));
  }

  std::deque<std::string>& store_;
  const Names* outer_;
  absl::flat_hash_set<std::reference_wrapper<const std::string>, absl::Hash<std::string>, std::equal_to<std::string>>
      taken_;
  absl::flat_hash_map<std::string, int> suffixes_;
};

std::string stem_of(const Node& node) { return node.origin ? node.origin->name + "/" + node.op : node.op; }

std::string wish_of(const Value& value) {
  if (!value.name.empty()) return value.name;
  if (value.producer() != nullptr) return stem_of(*value.producer()) + "_output";
  return value.is_input() ? "input" : "const";
}

/// The long lists of the main graph, serialised.
struct GraphLists {
  std::string nodes;
  std::string initializers;
  std::string infos;
};

/// The cleared messages stay for the next entries.
template <typename Message>
void move_to_bytes(Repeated<Message>& list, uint32_t number, std::string& bytes) {
  for (const Message& message : list) {
    const size_t size = message.ByteSizeLong();
    wire::append_header(bytes, number, size);
    bytes.resize(bytes.size() + size);
    auto* start = reinterpret_cast<uint8_t*>(bytes.data() + bytes.size() - size);
    ensure(message.SerializeWithCachedSizesToArray(start) == start + size, "a message changed its size");
  }
  list.Clear();
}

class Exporter {
 public:
  /// `lists`, unless it is null, gets the main graph's in place of the message.
  Exporter(const Model& model, const TensorWriter& fill, GraphLists* lists)
      : ir_version_(model.ir_version != 0 ? model.ir_version : ir_version_for(model.opset())),
        fill_(fill),
        lists_(lists) {}

  void run(const Model& model, onnx::ModelProto& proto) {
    restore(model.extras, proto);
    proto.set_ir_version(ir_version_);
    if (!model.producer_name.empty()) proto.set_producer_name(model.producer_name);
    if (!model.producer_version.empty()) proto.set_producer_version(model.producer_version);
    if (!model.doc_string.empty()) proto.set_doc_string(model.doc_string);
    for (const auto& [key, value] : model.metadata) {
      auto& entry = *proto.add_metadata_props();
      entry.set_key(key);
      entry.set_value(value);
    }
    write_opsets(model.opsets, *proto.mutable_opset_import());
    main_ = proto.mutable_graph();
    write_graph(*model.graph, *main_, nullptr);
    flush(*model.graph);
    main_ = nullptr;
    for (const Function& function : model.functions) write_function(function, *proto.add_functions());
  }

 private:
  const std::string& name_of(const Value* value) const { return name_of_.at(value); }

  /// For when no message of this graph is half written.
  void flush(const Graph& graph) {
    if (lists_ == nullptr || main_ == nullptr || graph.parent() != nullptr) return;
    move_to_bytes(*main_->mutable_node(), onnx::GraphProto::kNodeFieldNumber, lists_->nodes);
    move_to_bytes(*main_->mutable_initializer(), onnx::GraphProto::kInitializerFieldNumber, lists_->initializers);
    move_to_bytes(*main_->mutable_value_info(), onnx::GraphProto::kValueInfoFieldNumber, lists_->infos);
  }

  /// Names every value of the graph, the interface first. Returns the names of the outputs.
  Strings name_values(const Graph& graph, Names& names) {
    const bool is_interface = graph.parent() == nullptr;
    for (const Value* input : graph.inputs()) {
      name_of_.emplace(input, names.fresh(wish_of(*input)));
      require(!is_interface || name_of(input) == input->name, "two inputs are called '{}'", input->name);
    }
    Strings output_names;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value* value = graph.outputs()[i];
      const std::string& stated = graph.output_info(i).name;
      const bool local = &value->graph() == &graph;
      const auto named = name_of_.find(value);
      if (local && named != name_of_.end() &&
          (named->second.get() == stated || (!is_interface && !value->type.is_tensor()))) {
        output_names.emplace_back(named->second);
        continue;
      }
      const std::string& name = names.fresh(stated.empty() ? wish_of(*value) : stated);
      output_names.push_back(name);
      require(!is_interface || name == stated,
              "the output '{}' has the name of an input or of another output; change one with --rename", stated);
      if (local) name_of_.emplace(value, name);
    }
    Values rest = graph.constants();
    rest.reserve(rest.size() + graph.node_count());
    for (const Node* node = graph.first(); node != nullptr; node = node->next())
      std::ranges::copy(node->outputs(), std::back_inserter(rest));
    names.reserve(rest.size());
    name_of_.reserve(name_of_.size() + rest.size());
    std::erase_if(rest, [&](const Value* value) {
      if (value->omitted) name_of_.insert_or_assign(value, std::cref(no_name_));
      return name_of_.contains(value) || (names.claim(value->name) && name_of_.emplace(value, value->name).second);
    });
    for (const Value* value : rest) name_of_.emplace(value, names.fresh(wish_of(*value)));
    return output_names;
  }

  void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
    describe_tensor(tensor, proto);
    if (tensor.dtype() != DType::String) fill_(tensor, proto);
  }

  void write_attribute(const Attribute& attribute, onnx::NodeProto& node) {
    attribute_to_proto(attribute, *node.add_attribute(),
                       [&](const Tensor& tensor, onnx::TensorProto& proto) { write_tensor(tensor, proto); });
  }

  void write_info(std::string_view name, const Type& type, const std::string& extras, onnx::ValueInfoProto& proto) {
    restore(extras, proto);
    proto.set_name(name);
    if (type.is_known()) type_to_proto(type, *proto.mutable_type(), spell_if_named);
  }

  void write_constant_node(const Value& constant, Repeated<onnx::NodeProto>& nodes) {
    auto& node = *nodes.Add();
    node.set_op_type("Constant");
    node.add_output(name_of(&constant));
    write_attribute({"value", *constant.constant}, node);
  }

  void write_node(const Node& node, onnx::NodeProto& proto, const Names& names) {
    restore(node.extras, proto);
    proto.set_op_type(node.op);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    if (!node.overload.empty()) proto.set_overload(node.overload.str());
    for (const Value* input : node.inputs()) proto.add_input(input != nullptr ? name_of(input) : no_name_);
    for (const Value* output : node.outputs()) proto.add_output(name_of(output));
    for (const Attribute& attribute : node.attributes) write_attribute(attribute, proto);
    for (const Region& region : node.regions()) {
      auto& attribute = *proto.add_attribute();
      attribute.set_name(region.name);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      write_graph(*region.graph, *attribute.mutable_g(), &names);
    }
  }

  void write_body(const Graph& graph, const Names& names, const Strings& output_names, Repeated<onnx::NodeProto>& nodes,
                  Repeated<onnx::ValueInfoProto>* infos) {
    Names node_names(made_up_names_);
    const absl::flat_hash_set<std::string_view> outputs(output_names.begin(), output_names.end());
    const bool hides_batch = merges_into_batch(graph);
    for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
      flush(graph);
      auto& proto = *nodes.Add();
      write_node(*node, proto, names);
      if (node_names.claim(node->name)) {
        proto.set_name(node->name);
      } else if (!node->name.empty() || node->origin) {
        proto.set_name(node_names.fresh(node->name.empty() ? stem_of(*node) : node->name));
      }
      for (const Value* value : node->outputs()) {
        const bool describable = value->dtype() != DType::Undefined || !value->extras.empty();
        if (infos != nullptr && describable && !value->omitted && !outputs.contains(name_of(value))) {
          // The shapes of other operators can't be inferred again.
          if (hides_batch && node->is_standard()) {
            write_info(name_of(value), with_open_batch(value->type), value->extras, *infos->Add());
          } else {
            write_info(name_of(value), value->type, value->extras, *infos->Add());
          }
        }
      }
    }
    for (size_t i = 0; i < output_names.size(); ++i) {
      const std::string_view source = name_of(graph.outputs()[i]);
      if (source == output_names[i]) continue;
      auto& identity = *nodes.Add();
      identity.set_op_type("Identity");
      identity.add_input(source);
      identity.add_output(output_names[i]);
    }
  }

  void write_initializer(const Value& value, const std::optional<Tensor>& tensor, onnx::GraphProto& graph) {
    if (!tensor && value.initializer_extras.empty()) return;
    onnx::GraphProto holder;
    restore(value.initializer_extras, holder);
    if (holder.sparse_initializer_size() > 0) {
      (*graph.add_sparse_initializer() = holder.sparse_initializer(0)).mutable_values()->set_name(name_of(&value));
      return;
    }
    auto& proto = *graph.add_initializer();
    if (holder.initializer_size() > 0) proto = holder.initializer(0);
    proto.set_name(name_of(&value));
    if (tensor) write_tensor(*tensor, proto);
  }

  void write_graph(const Graph& graph, onnx::GraphProto& proto, const Names* outer) {
    restore(graph.extras, proto);
    proto.set_name(graph.name.empty() ? "graph" : graph.name);
    Names names(made_up_names_, outer);
    const Strings output_names = name_values(graph, names);
    for (const Value* input : graph.inputs()) {
      write_info(name_of(input), input->type, input->extras, *proto.add_input());
      write_initializer(*input, input->default_value, proto);
    }
    for (const Value* constant : graph.constants()) {
      flush(graph);
      // Before IR 4 an initializer had to be an input too, which a region's signature has no room for.
      if (ir_version_ < 4 && outer != nullptr && constant->constant) {
        write_constant_node(*constant, *proto.mutable_node());
        continue;
      }
      write_initializer(*constant, constant->constant, proto);
      if (ir_version_ < 4) {
        write_info(name_of(constant), constant->type, constant->extras, *proto.add_input());
      } else if (!constant->extras.empty() && !constant->is_graph_output()) {
        write_info(name_of(constant), constant->type, constant->extras, *proto.add_value_info());
      }
    }
    write_body(graph, names, output_names, *proto.mutable_node(), proto.mutable_value_info());
    for (size_t i = 0; i < output_names.size(); ++i) {
      const GraphOutput& info = graph.output_info(i);
      const Type& type = info.declared.is_known() ? info.declared : graph.outputs()[i]->type;
      write_info(output_names[i], type, info.extras, *proto.add_output());
    }
  }

  void write_function(const Function& function, onnx::FunctionProto& proto) {
    restore(function.extras, proto);
    proto.set_name(function.name);
    proto.set_domain(function.domain);
    if (!function.overload.empty()) proto.set_overload(function.overload);
    write_opsets(function.opsets, *proto.mutable_opset_import());
    const Graph& body = *function.body;
    Names names(made_up_names_);
    const Strings output_names = name_values(body, names);
    for (const Value* input : body.inputs()) proto.add_input(name_of(input));
    for (const std::string& name : output_names) proto.add_output(name);
    for (const Value* constant : body.constants()) write_constant_node(*constant, *proto.mutable_node());
    write_body(body, names, output_names, *proto.mutable_node(),
               ir_version_ >= 10 ? proto.mutable_value_info() : nullptr);
  }

  int64_t ir_version_;
  const TensorWriter& fill_;
  GraphLists* lists_;
  onnx::GraphProto* main_ = nullptr;
  absl::flat_hash_map<const Value*, std::reference_wrapper<const std::string>> name_of_;
  std::deque<std::string> made_up_names_;
  std::string no_name_;
};

}  // namespace

int64_t ir_version_for(int opset) {
  // The first opset of each IR version from 4 on.
  constexpr std::array kFirstOpsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + (std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

void model_to_proto(const Model& model, onnx::ModelProto& proto, const TensorWriter& fill) {
  Exporter(model, fill, nullptr).run(model, proto);
}

std::string model_to_bytes(const Model& model, const TensorWriter& fill) {
  onnx::ModelProto proto;
  GraphLists lists;
  Exporter(model, fill, &lists).run(model, proto);
  const std::string graph = proto.graph().SerializeAsString();
  proto.clear_graph();
  const std::string rest = proto.SerializeAsString();
  // The lists go where protobuf would write them, and are copied only once.
  const auto [before_graph, after_graph] = wire::split_at(rest, onnx::ModelProto::kGraphFieldNumber);
  const auto [name, after_name] = wire::split_at(graph, onnx::GraphProto::kInitializerFieldNumber);
  const auto [interface, last] = wire::split_at(after_name, onnx::GraphProto::kValueInfoFieldNumber);
  const size_t size = lists.nodes.size() + lists.initializers.size() + lists.infos.size() + graph.size();
  std::string bytes(before_graph);
  wire::append_header(bytes, onnx::ModelProto::kGraphFieldNumber, size);
  bytes.reserve(bytes.size() + size + after_graph.size());
  bytes.append(lists.nodes).append(name).append(lists.initializers).append(interface).append(lists.infos);
  bytes.append(last).append(after_graph);
  return bytes;
}

}  // namespace netgraft
