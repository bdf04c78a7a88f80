// Opens the files, and chooses the graph and its interface.
#include <algorithm>
#include <map>

#include "formats/tensorflow/read/checkpoints.hpp"
#include "formats/tensorflow/read/guesses.hpp"
#include "formats/tensorflow/read/importer.hpp"
#include "formats/tensorflow/read/objects.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "formats/tensorflow/read/traces.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

using Entry = proto::Signature::Entry;

std::optional<Path> saved_model_in(const Path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "saved_model.cpb"}) {
    if (std::filesystem::exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::string tags_of(const proto::MetaGraph& graph) {
  std::string text;
  for (const std::string& tag : graph.meta_info_def().tags()) text += text.empty() ? tag : "," + tag;
  return text;
}

proto::MetaGraph& choose_graph(proto::SavedModel& model, const std::optional<std::string>& tag) {
  require(model.meta_graphs_size() > 0, "the file is truncated: it holds no graph");
  if (!tag && model.meta_graphs_size() == 1) return *model.mutable_meta_graphs(0);
  const std::string wanted = tag.value_or("serve");
  Strings choices;
  for (auto& graph : *model.mutable_meta_graphs()) {
    choices.push_back(tags_of(graph));
    if (std::ranges::is_permutation(split(choices.back(), ','), split(wanted, ','))) return graph;
  }
  fail("no graph has the tag '{}'; choose one of {} with --tag", wanted, quoted_list(choices));
}

/// Null if the graph has none, and none is asked for.
const proto::Signature* choose_signature(const proto::MetaGraph& graph, const std::optional<std::string>& name) {
  std::map<std::string, const proto::Signature*> signatures;
  for (const auto& entry : graph.signature_def()) {
    if (!entry.key().starts_with("__saved_model")) signatures[entry.key()] = &entry.value();
  }
  const std::string wanted = name.value_or("serving_default");
  if (signatures.contains(wanted)) return signatures[wanted];
  // A model that trains on a device has one of these beside 'train', 'save' and 'restore'.
  const auto predicts = [](const auto& entry) { return entry.first == "infer" || entry.first == "predict"; };
  if (!name && std::ranges::count_if(signatures, predicts) == 1) {
    const auto found = std::ranges::find_if(signatures, predicts);
    log::info("There is no signature 'serving_default', so '{}' is taken", found->first);
    return found->second;
  }
  if (!name && signatures.size() == 1) return signatures.begin()->second;
  if (!name && signatures.empty() && !graph.has_object_graph_def()) return nullptr;
  Strings choices;
  for (const auto& [key, signature] : signatures) choices.push_back(key);
  if (signatures.empty() || wanted.contains(':')) std::ranges::move(trace_names(graph), std::back_inserter(choices));
  require(!choices.empty(), "it has no signatures; save it with tf.saved_model.save(model, path, signatures=...)");
  fail("there is no signature '{}'; choose one of {} with --signature", wanted, quoted_list(choices));
}

/// A signature has them in no order.
std::vector<const Entry*> in_order(const google::protobuf::RepeatedPtrField<Entry>& entries, bool are_of_trace) {
  std::vector<const Entry*> list;
  for (const Entry& entry : entries) list.push_back(&entry);
  if (!are_of_trace) std::ranges::sort(list, naturally_before, &Entry::key);
  return list;
}

Endpoint tensor_of(Program& program, const Entry& entry) {
  require(!entry.value().name().empty(), "'{}' is a sparse or ragged tensor, which is not supported", entry.key());
  const auto tensor = program.find(entry.value().name());
  require(tensor.has_value(), "its signature names the tensor '{}', which the graph lacks", entry.value().name());
  return *tensor;
}

Type type_of(const Program& program, Endpoint tensor, const proto::Signature::TensorInfo& info) {
  Type type = stated_type(tensor.definition(), tensor.output);
  if (info.dtype() != proto::DT_INVALID) type.dtype = dtype_from(info.dtype());
  const bool says_nothing = !info.has_tensor_shape() || info.tensor_shape().unknown_rank() ||
                            (info.tensor_shape().dim_size() == 0 && program.producer_version() < 22);
  if (!says_nothing) type.shape = shape_from(info.tensor_shape());
  return type;
}

std::string name_of(Endpoint tensor) { return fmt::format("{}:{}", tensor.definition().name(), tensor.output); }

/// Makes sure that a tensor the user names can be found under that name, also if it is only a call's result.
void expose(Endpoint tensor, Importer& importer) {
  Value* value = importer.value_of(tensor);
  if (!value->is_input()) value->name = name_of(tensor);
}

void import_graph(proto::MetaGraph& source, const wire::Skeleton& payloads, const Path& folder, const Path& bundle,
                  bool is_saved_model, const ReadRequest& request, Graph& graph) {
  std::string chosen = request.signature().value_or("");
  const bool is_trace = chosen.contains(':') && std::ranges::contains(trace_names(source), chosen);
  const proto::Signature* signature =
      is_trace ? in_context([&] { return chosen; }, [&] { return &add_trace(source, payloads, bundle, chosen); })
               : choose_signature(source, request.signature());
  Program program(source, payloads);
  Variables variables(program, source.saver_def().restore_op_name(), bundle);
  restore_captured_variables(program, source, bundle, variables);
  Startup startup(program, source, is_saved_model);
  Tables tables(program, startup, folder);
  Importer importer(program, variables, startup, tables, graph);

  std::vector<std::pair<std::string, Endpoint>> outputs;
  if (signature != nullptr) {
    // TensorFlow 2 runs a signature as a function, whose own graph has other names than the one around it.
    const auto name_for = [&](const Entry& entry, const std::string& in_function, NamePairs& keys) {
      keys.emplace_back(entry.key(), source.has_object_graph_def() ? in_function : entry.value().name());
      return request.options.has("--graph-names") ? keys.back().second : keys.back().first;
    };
    for (const Entry* entry : in_order(signature->inputs(), is_trace)) {
      const Endpoint tensor = tensor_of(program, *entry);
      importer.feed(tensor, name_for(*entry, entry->key() + ":0", request.findings->input_keys),
                    type_of(program, tensor, entry->value()));
    }
    for (const Entry* entry : in_order(signature->outputs(), is_trace)) {
      const Endpoint tensor = tensor_of(program, *entry);
      outputs.emplace_back(name_for(*entry, result_name(tensor.output), request.findings->output_keys), tensor);
    }
  } else if (request.outputs.empty() ||
             !std::ranges::all_of(request.outputs, [&](const auto& name) { return program.find(name).has_value(); })) {
    // For a name that is wrong, the guesses only serve to suggest the right one.
    Prediction wanted = request.is_for_listing ? Prediction::CertainOrCandidates : Prediction::Certain;
    if (!request.outputs.empty()) wanted = Prediction::Candidates;
    for (const Endpoint tensor : guess_outputs(program, wanted)) outputs.emplace_back(name_of(tensor), tensor);
    require(!outputs.empty() || !request.outputs.empty(),
            "it is not clear what its outputs are; name them with --outputs");
  }

  std::vector<Endpoint> named;
  for (const Strings* names : {&request.outputs, &request.also_named}) {
    for (const std::string& name : *names) {
      const auto tensor = program.find(name);
      if (tensor && !std::ranges::contains(graph.inputs(), name, &Value::name)) named.push_back(*tensor);
    }
  }
  std::vector<Endpoint> roots = named;
  std::ranges::copy(outputs | std::views::values, std::back_inserter(roots));
  importer.plan(roots);
  for (const auto& [name, tensor] : outputs) graph.add_output(importer.value_of(tensor), {.name = name});
  for (const Endpoint tensor : named) expose(tensor, importer);
  importer.finish(request.freezes_state());
  guess_input_ranks(graph);
}

}  // namespace

bool recognizes(const Path& path) {
  if (names_checkpoint(path)) return true;
  if (std::filesystem::is_directory(path)) return saved_model_in(path).has_value();
  return kind_of(FileRange::open(path).read().view).has_value();
}

Model read_meta_graph(const FileRange& content, const ReadRequest& request) {
  proto::MetaGraph graph;
  const wire::Skeleton payloads = parse(content, false, graph);
  Model model;
  const Path folder = is_directory(request.path) ? request.path : request.path.parent_path();
  import_graph(graph, payloads, folder, {}, false, request, *model.graph);
  return model;
}

Model read(const ReadRequest& request) {
  const bool is_folder = std::filesystem::is_directory(request.path);
  Path path = is_folder ? saved_model_in(request.path).value_or(request.path / "saved_model.pb") : request.path;
  std::optional<Checkpoint> checkpoint;
  if ((!is_folder || !std::filesystem::exists(path)) && names_checkpoint(request.path)) {
    checkpoint = find_checkpoint(request.path, request.options.last("--ckpt"));
    path = checkpoint->graph;
  }
  require(path.extension() != ".cpb",
          "a chunked SavedModel is not supported; save it without experimental_image_format");

  google::protobuf::Arena arena;
  auto& saved = *google::protobuf::Arena::Create<proto::SavedModel>(&arena);
  const auto parse_file = [&] {
    const FileRange file = FileRange::open(path);
    const auto kind = kind_of(file.read().view);
    require(kind.has_value(), "the file is {}",
            file.size() == 0 ? "empty" : "no SavedModel, GraphDef or MetaGraph, or is corrupt");
    const char* role = kind->is_saved_model ? "saved_model" : kind->is_meta_graph ? "meta_graph" : "graph";
    request.note_file(fmt::format("{}{}", role, kind->is_text ? "_text" : ""), path);
    if (kind->is_meta_graph && !checkpoint) checkpoint = find_checkpoint(path, request.options.last("--ckpt"));
    if (kind->is_meta_graph) return parse(file, kind->is_text, *saved.add_meta_graphs());
    require(!request.options.last("--ckpt"), "--ckpt goes with a .meta file, or a folder of checkpoints");
    if (kind->is_saved_model) return parse(file, kind->is_text, saved);
    require(!request.options.last("--tag") && !request.signature(),
            "a GraphDef has no tags or signatures; use --inputs and --outputs");
    return parse(file, kind->is_text, *saved.add_meta_graphs()->mutable_graph_def());
  };
  const wire::Skeleton payloads =
      is_folder ? in_context([&] { return path.filename().string(); }, parse_file) : parse_file();

  Model model;
  const Path folder = std::filesystem::absolute(path).lexically_normal().parent_path();
  model.graph->name = (path.stem() == "saved_model" ? folder.filename() : path.stem()).string();
  const Path bundle = checkpoint ? checkpoint->prefix : path.parent_path() / "variables" / "variables";
  request.note_file("bundle", bundle);
  import_graph(choose_graph(saved, request.options.last("--tag")), payloads, path.parent_path(), bundle, !checkpoint,
               request, *model.graph);
  return model;
}

}  // namespace netgraft::tensorflow
