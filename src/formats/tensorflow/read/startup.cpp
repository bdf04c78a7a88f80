#include "formats/tensorflow/read/startup.hpp"

#include <algorithm>
#include <array>

#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::string_view kMainOp = "saved_model_main_op";
constexpr std::string_view kAssets = "saved_model_assets";

/// Any program may add collections for its own use. Only those with TensorFlow's prefix speak to the loader.
void require_known_requests(const proto::MetaGraph& graph) {
  constexpr auto kKnown = std::to_array<std::string_view>(
      {kAssets, kMainOp, kInitSignature, "saved_model_initializers", "saved_model_train_op", "__saved_model_train_op"});
  for (const auto& collection : graph.collection_def()) {
    require(!collection.key().starts_with("saved_model_") || std::ranges::contains(kKnown, collection.key()),
            "its collection '{}' is not supported, and may change what the loaded model computes; export the model "
            "without it",
            collection.key());
  }
  for (const auto& signature : graph.signature_def()) {
    require(!signature.key().starts_with("__saved_model") || std::ranges::contains(kKnown, signature.key()),
            "its signature '{}' is not supported, and may change what the loaded model computes; export the model "
            "without it",
            signature.key());
  }
}

const proto::Collection* find_collection(const proto::MetaGraph& graph, std::string_view name) {
  for (const auto& collection : graph.collection_def()) {
    if (collection.key() == name) return &collection.value();
  }
  return nullptr;
}

/// Each generation of TensorFlow has its own place for it, and the newest counts.
std::optional<std::string> init_op_name(const proto::MetaGraph& graph) {
  for (const auto& signature : graph.signature_def()) {
    if (signature.key() != kInitSignature) continue;
    for (const auto& output : signature.value().outputs()) {
      if (output.key() == kInitSignature) return output.value().name();
    }
  }
  for (const std::string_view name : {kMainOp, std::string_view("legacy_init_op")}) {
    const proto::Collection* collection = find_collection(graph, name);
    if (collection == nullptr) continue;
    const auto& nodes = collection->node_list().value();
    require(nodes.size() == 1, "its collection '{}' should name one node, not {}", name, nodes.size());
    return nodes[0];
  }
  return std::nullopt;
}

std::vector<proto::MetaGraph::Asset> assets_of(const proto::MetaGraph& graph) {
  std::vector<proto::MetaGraph::Asset> assets(graph.asset_file_def().begin(), graph.asset_file_def().end());
  const proto::Collection* collection = find_collection(graph, kAssets);
  if (!assets.empty() || collection == nullptr) return assets;
  for (const auto& packed : collection->any_list().value()) {
    require(assets.emplace_back().ParseFromString(packed.value()), "its collection '{}' is corrupt", kAssets);
  }
  return assets;
}

bool draws_numbers(const proto::NodeDef& node) {
  const std::string& op = node.op();
  return op.contains("Random") || op.contains("TruncatedNormal") || op.contains("Multinomial") ||
         op.starts_with("SampleDistorted");
}

bool runs_in_a_region(Endpoint node) {
  for (const Frame* frame = node.frame; frame != nullptr; frame = frame->caller) {
    if (frame->is_region) return true;
  }
  return false;
}

}  // namespace

Startup::Startup(Program& program, const proto::MetaGraph& graph, bool is_saved_model)
    : program_(program), scopes_(program) {
  for (const auto& asset : assets_of(graph)) {
    if (const auto tensor = program.find(asset.tensor_info().name())) assets_[*tensor] = asset.filename();
  }
  if (const proto::Collection* tables = find_collection(graph, "table_initializer")) {
    for (const std::string& name : tables->node_list().value()) {
      if (const auto node = program.find(name)) table_initializers_.push_back(*node);
    }
  }
  if (!is_saved_model) return;
  require_known_requests(graph);
  const auto name = init_op_name(graph);
  if (!name) return;
  const auto node = program.find(*name);
  require(node.has_value(), "its init op is '{}', which the graph lacks", *name);
  init_op_ = {*node};
  for (const Endpoint write : program.nodes_behind(init_op_, writes_variable)) {
    writes_.emplace(program.origin_of(write, 0), write);
  }
}

std::optional<std::string> Startup::asset_at(Endpoint tensor) const {
  const auto found = assets_.find(tensor);
  return found != assets_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<Endpoint> Startup::initializers(Program::NodeTest is_wanted) const {
  std::vector<Endpoint> nodes = program_.nodes_behind(init_op_, is_wanted);
  std::ranges::copy(program_.nodes_behind(table_initializers_, is_wanted), std::back_inserter(nodes));
  return nodes;
}

std::optional<Endpoint> Startup::write_to(Endpoint variable) const {
  const auto found = writes_.find({variable.frame, variable.node});
  return found != writes_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Endpoint> Startup::assigned_to(Endpoint variable) {
  if (writes_.count({variable.frame, variable.node}) != 1) return std::nullopt;
  const Endpoint write = write_to(variable).value();
  const proto::NodeDef& node = write.definition();
  const bool assigns = (node.op() == "Assign" || node.op() == "AssignVariableOp") && data_input_count(node) == 2;
  if (!assigns || runs_in_a_region(write) || scopes_.of_node(write) != nullptr) return std::nullopt;
  const Endpoint value = program_.edge(*write.frame, node.input(1));
  return is_fixed(value) ? std::optional(value) : std::nullopt;
}

/// Whether it follows from constants, and from saved variables that the init op leaves alone.
bool Startup::is_fixed(Endpoint tensor) {
  std::set<Endpoint> seen;
  for (std::vector<Endpoint> waiting{tensor}; !waiting.empty();) {
    const Endpoint at = waiting.back();
    waiting.pop_back();
    if (fixed_.contains(at) || !seen.insert(at).second) continue;
    if (at.node >= 0 && is_switch(at.definition())) return false;
    if (const auto next = program_.step(at)) {
      waiting.push_back(*next);
      continue;
    }
    const proto::NodeDef& node = at.definition();
    const bool is_fed = node.op().starts_with("Placeholder") || is_dequeue(node) || assets_.contains(at);
    const bool branches = is_if(node) || is_case(node) || is_while(node);
    if (is_fed || branches || draws_numbers(node) || writes_variable(node) || write_to(at)) return false;
    for (int i = 0; i < data_input_count(node); ++i) waiting.push_back(program_.edge(*at.frame, node.input(i)));
  }
  fixed_.merge(seen);
  return true;
}

}  // namespace netgraft::tensorflow
