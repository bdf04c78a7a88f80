// Chooses the subgraph, and names its inputs and outputs.
#include <set>

#include "formats/tflite/read/importer.hpp"
#include "formats/tflite/read/metadata.hpp"
#include "formats/tflite/read/tflite.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

/// Null if the file has none.
const fb::Signature* chosen_signature(const File& file, const std::optional<std::string>& wanted) {
  const auto signatures = items_of(file.model().signatures());
  Strings keys;
  for (const fb::Signature* signature : signatures) {
    if (keys.emplace_back(text_of(signature->key())) == wanted.value_or("serving_default")) return signature;
  }
  if (!wanted && keys.size() <= 1) return keys.empty() ? nullptr : signatures[0];
  require(!keys.empty(), "it has no signatures for --signature to choose from");
  fail("there is no signature '{}'; choose one of {} with --signature", wanted.value_or("serving_default"),
       quoted_list(keys));
}

/// The signature's name for each of the tensors, or else its own.
NamePairs keys_for(const flatbuffers::Vector<flatbuffers::Offset<fb::NamedTensor>>* entries, const Ints& tensors,
                   const Strings& own) {
  std::multimap<int64_t, std::string> names;
  for (const fb::NamedTensor* entry : items_of(entries)) names.emplace(entry->tensor(), text_of(entry->name()));
  NamePairs keys;
  for (size_t i = 0; i < tensors.size(); ++i) {
    // Two outputs may be one tensor.
    const auto entry =
        names.contains(tensors[i]) ? names.extract(names.lower_bound(tensors[i])) : decltype(names)::node_type();
    keys.emplace_back(entry && !entry.mapped().empty() ? entry.mapped() : own[i], own[i]);
  }
  return keys;
}

}  // namespace

bool recognizes(const Path& path) {
  const Bytes content = FileRange::open(path).read();
  return content.size() >= 8 && content.view.substr(4, 4) == "TFL3";
}

Read read(const ReadRequest& request) {
  const File file(FileRange::open(request.path));
  const fb::Signature* signature = chosen_signature(file, request.signature());
  const int64_t index = signature != nullptr ? signature->subgraph() : 0;
  Read result;
  Graph& graph = *result.model.graph;
  const Imported imported =
      import_subgraph(file, index, {request.options.has("--dequantize"), request.freezes_state()}, graph);
  result.has_float16_weights = imported.has_float16_weights;

  Strings outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(graph.output_info(i).name);
  const auto inputs = graph.inputs() | std::views::transform(&Value::name) | std::ranges::to<Strings>();
  Findings& findings = *request.findings;
  findings.rounds_activations = imported.has_dynamic_ranges;
  findings.input_keys =
      keys_for(signature != nullptr ? signature->inputs() : nullptr, ints_of(file.subgraph(index).inputs()), inputs);
  findings.output_keys =
      keys_for(signature != nullptr ? signature->outputs() : nullptr, ints_of(file.subgraph(index).outputs()), outputs);
  // TFLite lets tensors share a name, and ONNX doesn't.
  std::set<std::string> taken;
  const auto name_from = [&](const NamePairs::value_type& names) {
    std::string name = request.options.has("--graph-names") ? names.second : names.first;
    while (!taken.insert(name).second) name += "_";
    return name;
  };
  Strings input_names;
  for (size_t i = 0; i < findings.input_keys.size(); ++i)
    input_names.push_back(graph.inputs()[i]->name = name_from(findings.input_keys[i]));
  for (size_t i = 0; i < findings.output_keys.size(); ++i)
    graph.output_info(i).name = name_from(findings.output_keys[i]);

  result.model.metadata = metadata_of(file, input_names);
  announce_state(imported.states);
  return result;
}

}  // namespace netgraft::tflite
