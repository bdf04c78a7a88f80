#include "formats/tensorflow/read/traces.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "formats/tensorflow/read/objects.hpp"
#include "formats/tensorflow/read/objects.pb.h"
#include "formats/tensorflow/read/variables.hpp"
#include "platform/error.hpp"
#include "support/indexed.hpp"

namespace netgraft::tensorflow {
namespace {

using Spec = proto::Structure::TensorSpec;
using Field = proto::Structure::Field;

/// From the names of traces to those of the library's functions.
std::map<std::string, std::string> traces_in(const proto::SavedObjects& objects) {
  std::map<std::string, std::string> traces;
  if (objects.nodes().empty()) return traces;
  for (const proto::Child& child : objects.nodes(0).children()) {
    const auto& functions = node_of(objects, child.node_id()).function().concrete_functions();
    for (int i = 0; i < functions.size(); ++i) traces[fmt::format("{}:{}", child.local_name(), i)] = functions[i];
  }
  return traces;
}

std::vector<const Field*> by_key(const proto::Structure::Dict& dict) {
  std::vector<const Field*> fields;
  for (const Field& field : dict.fields()) fields.push_back(&field);
  std::ranges::sort(fields, {}, &Field::key);
  return fields;
}

/// In the order of tf.nest.flatten.
void flatten(const proto::Structure& structure, std::vector<const Spec*>& specs) {
  require(!structure.has_type_spec_value(), "it takes or returns a sparse or ragged tensor, which is not supported");
  if (structure.has_tensor_spec_value()) specs.push_back(&structure.tensor_spec_value());
  for (const auto& item : structure.list_value().values()) flatten(item, specs);
  for (const auto& item : structure.tuple_value().values()) flatten(item, specs);
  for (const Field* field : by_key(structure.dict_value())) flatten(field->value(), specs);
  for (const Field& field : structure.named_tuple_value().values()) flatten(field.value(), specs);
}

/// The nodes of the main graph that stand for what a trace has captured.
Strings captures_of(const proto::SavedObjects::Trace& trace, const proto::SavedObjects& objects,
                    const proto::MetaGraph& graph, const wire::Skeleton& payloads, const Path& bundle) {
  Program program(graph, payloads);
  auto restored = Variables(program, graph.saver_def().restore_op_name(), bundle).names_by_key();
  auto keys = restored.empty() ? std::map<int, std::string>() : checkpoint_keys(objects, bundle);
  Strings names;
  for (const int id : trace.bound_inputs()) {
    const auto& object = node_of(objects, id);
    names.push_back(object.has_constant() ? object.constant().operation() : restored[keys[id]]);
    require(!names.back().empty(), "it uses a table or an asset, which only a signature can; save it as one");
  }
  return names;
}

proto::AttrValue& add_attribute(proto::NodeDef& node, const char* name) {
  auto& attribute = *node.add_attr();
  attribute.set_key(name);
  return *attribute.mutable_value();
}

void fill(proto::Signature::Entry& entry, const std::string& key, const std::string& tensor, const Spec& spec) {
  entry.set_key(key);
  entry.mutable_value()->set_name(tensor);
  entry.mutable_value()->set_dtype(spec.dtype());
  *entry.mutable_value()->mutable_tensor_shape() = spec.shape();
}

void add_inputs(const proto::Structure& inputs, proto::GraphDef& graph, proto::NodeDef& call,
                proto::Signature& signature) {
  std::vector<const Spec*> specs;
  flatten(inputs, specs);
  std::set<std::string> taken;
  for (const Spec* spec : specs) {
    std::string key = spec->name().empty() ? "input" : spec->name();
    if (!taken.insert(key).second) key += fmt::format("_{}", call.input_size());
    auto& placeholder = *graph.add_node();
    placeholder.set_name(fmt::format("{}/{}", call.name(), call.input_size()));
    placeholder.set_op("Placeholder");
    add_attribute(placeholder, "dtype").set_type(spec->dtype());
    call.add_input(placeholder.name());
    fill(*signature.add_inputs(), key, placeholder.name(), *spec);
  }
}

void add_outputs(const proto::Structure& outputs, proto::NodeDef& call, proto::Signature& signature) {
  std::vector<const Spec*> specs;
  flatten(outputs, specs);
  const auto fields = by_key(outputs.dict_value());
  const bool has_keys = !fields.empty() &&
                        std::ranges::all_of(fields, [](auto* field) { return field->value().has_tensor_spec_value(); });
  require(!has_keys || fields.size() == specs.size(), "its results are corrupt");
  auto& types = *add_attribute(call, "Tout").mutable_list();
  for (const auto [i, spec] : indexed(specs)) {
    types.add_type(spec->dtype());
    const std::string key = has_keys ? fields[i]->key() : result_name(i);
    fill(*signature.add_outputs(), key, fmt::format("{}:{}", call.name(), i), *spec);
  }
}

}  // namespace

Strings trace_names(const proto::MetaGraph& graph) {
  return traces_in(objects_of(graph)) | std::views::keys | std::ranges::to<Strings>();
}

const proto::Signature& add_trace(proto::MetaGraph& graph, const wire::Skeleton& payloads, const Path& bundle,
                                  const std::string& name) {
  const proto::SavedObjects objects = objects_of(graph);
  const std::string function = traces_in(objects).at(name);
  const auto trace = std::ranges::find(objects.concrete_functions(), function, &proto::SavedObjects::NamedTrace::key);
  require(trace != objects.concrete_functions().end(), "its function is not in the file");
  const Strings captures = captures_of(trace->value(), objects, graph, payloads, bundle);

  auto& signature = *graph.add_signature_def()->mutable_value();
  auto& call = *graph.mutable_graph_def()->add_node();
  // No name of TensorFlow's own has brackets.
  call.set_name("[trace]");
  call.set_op("StatefulPartitionedCall");
  add_attribute(call, "f").mutable_func()->set_name(function);
  add_inputs(trace->value().canonicalized_input_signature(), *graph.mutable_graph_def(), call, signature);
  for (const std::string& capture : captures) call.add_input(capture);
  add_outputs(trace->value().output_signature(), call, signature);

  const auto& library = graph.graph_def().library().function();
  const auto is_called = [&](const proto::FunctionDef& definition) {
    return definition.signature().name() == function && definition.signature().input_arg_size() == call.input_size() &&
           definition.signature().output_arg_size() == signature.outputs_size();
  };
  require(std::ranges::any_of(library, is_called), "its function has other arguments or results than it states");
  return signature;
}

}  // namespace netgraft::tensorflow
