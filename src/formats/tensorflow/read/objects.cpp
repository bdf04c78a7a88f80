#include "formats/tensorflow/read/objects.hpp"

#include <algorithm>
#include <set>

#include "formats/tensorflow/read/objects.pb.h"

namespace netgraft::tensorflow {
namespace {

bool is_unrestored(Endpoint tensor, const Variables& variables) {
  return is_variable(tensor.definition()) && !variables.is_restored(tensor);
}

/// The main graph's calls that are given such a variable.
std::vector<Endpoint> calls_with_unrestored(Program& program, const Variables& variables) {
  std::vector<Endpoint> calls;
  for (int i = 0; i < std::ssize(program.main().body->nodes); ++i) {
    const Endpoint call{&program.main(), i};
    if (call.definition().op() != "StatefulPartitionedCall") continue;
    const auto is_missing = [&](const std::string& input) {
      const auto tensor = program.find(input);
      return tensor && is_unrestored(*tensor, variables);
    };
    if (std::ranges::any_of(call.definition().input(), is_missing)) calls.push_back(call);
  }
  return calls;
}

}  // namespace

proto::SavedObjects objects_of(const proto::MetaGraph& graph) {
  proto::SavedObjects objects;
  require(objects.ParseFromString(graph.object_graph_def().SerializeAsString()), "its objects are corrupt");
  return objects;
}

std::map<int, std::string> checkpoint_keys(const proto::SavedObjects& objects, const Path& bundle) {
  const Tensor stored = Bundle(bundle).read("_CHECKPOINTABLE_OBJECT_GRAPH", "");
  proto::CheckpointObjects saved;
  require(stored.count() == 1 && saved.ParseFromString(stored.strings()[0]), "its checkpoint's objects are corrupt");
  std::map<int, std::string> keys;
  std::set<int> seen{0};
  for (std::vector<std::pair<int, int>> pending{{0, 0}}; !pending.empty();) {
    const auto [id, saved_id] = pending.back();
    pending.pop_back();
    const auto& twin = node_of(saved, saved_id);
    for (const auto& attribute : twin.attributes()) {
      if (attribute.name() == "VARIABLE_VALUE") keys[id] = attribute.checkpoint_key();
    }
    std::map<std::string_view, int> twins;
    for (const proto::Child& child : twin.children()) twins[child.local_name()] = child.node_id();
    for (const proto::Child& child : node_of(objects, id).children()) {
      if (twins.contains(child.local_name()) && seen.insert(child.node_id()).second)
        pending.emplace_back(child.node_id(), twins[child.local_name()]);
    }
  }
  return keys;
}

void restore_captured_variables(Program& program, const proto::MetaGraph& graph, const Path& bundle,
                                Variables& variables) {
  if (!graph.has_object_graph_def()) return;
  const std::vector<Endpoint> calls = calls_with_unrestored(program, variables);
  if (calls.empty()) return;
  const proto::SavedObjects objects = objects_of(graph);
  std::map<std::string_view, const proto::SavedObjects::Trace*> traces;
  for (const auto& trace : objects.concrete_functions()) traces[trace.key()] = &trace.value();
  const std::map<int, std::string> keys = checkpoint_keys(objects, bundle);

  for (const Endpoint call : calls) {
    const proto::AttrValue* function = find_attribute(call.definition(), "f");
    const auto trace = function != nullptr ? traces.find(function->func().name()) : traces.end();
    if (trace == traces.end()) continue;
    // What a function has captured comes after its arguments.
    const auto& captured = trace->second->bound_inputs();
    const int first = data_input_count(call.definition()) - captured.size();
    require(first >= 0, "node '{}' passes too few arguments", call.definition().name());
    for (int i = 0; i < captured.size(); ++i) {
      const Endpoint tensor = program.edge(program.main(), call.definition().input(first + i));
      const auto key = keys.find(captured[i]);
      if (key != keys.end() && is_unrestored(tensor, variables)) variables.restore(tensor, key->second);
    }
  }
}

}  // namespace netgraft::tensorflow
