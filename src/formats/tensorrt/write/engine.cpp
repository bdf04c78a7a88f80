#include "formats/tensorrt/write/engine.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/tensorrt/interface.hpp"
#include "formats/tensorrt/write/output_check.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "formats/tensorrt/write/trtexec.hpp"
#include "inspect/json.hpp"
#include "ir/copy_model.hpp"
#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "platform/output_file.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

std::shared_ptr<Worker> start_tensorrt(const BuildOptions& options, const Strings& pythons) {
  std::string flavor;
  if (options.flavor) flavor = options.flavor == Flavor::Rtx ? "rtx" : "classic";
  return std::make_shared<Worker>("build_engine", "TensorRT", Json{{"flavor", flavor}}, pythons);
}

Release installed_release(const Worker& worker, const BuildOptions& options) {
  Release release = Release::named(worker.version());
  release.truncates_nms = options.truncates_nms;
  return release;
}

class WorkerRunner final : public Runner {
 public:
  WorkerRunner(std::shared_ptr<Worker> worker, Strings outputs, bool is_engine)
      : worker_(std::move(worker)), outputs_(std::move(outputs)), is_engine_(is_engine) {}

  std::string label() const override { return worker_->version() + (is_engine_ ? "" : "'s layers, on the CPU"); }
  NamedTensors outputs(const NamedTensors& inputs) override { return worker_->call("outputs", inputs, outputs_); }
  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override {
    return worker_->call("inner", inputs, names);
  }
  std::string why_opaque() const override { return is_engine_ ? "an engine keeps none" : ""; }

 private:
  std::shared_ptr<Worker> worker_;
  Strings outputs_;
  bool is_engine_;
};

/// A node for each layer. Viewers open it, but it is not valid ONNX.
std::string as_onnx(const Json& network) {
  Model model;
  model.opsets.set("", kLoweringOpset);
  model.producer_name = "netgraft";
  Graph& graph = *model.graph;
  graph.name = "TensorRT network";
  std::map<std::string, Value*> tensors;
  for (const auto& [name, type] : interface_from(network.at("inputs"))) tensors[name] = graph.add_input(name, type);
  std::vector<Node*> nodes;
  for (const Json& layer : network.at("layers")) {
    Node& node = *nodes.emplace_back(graph.add_node(layer.at("type").get<std::string>(), {}, 0));
    node.name = layer.at("name").get<std::string>();
    for (const auto& entry : layer.at("attributes").items())
      node.attributes.set({entry.key(), entry.value().get<std::string>()});
    for (const auto& [name, type] : interface_from(layer.at("outputs"))) {
      Value* output = tensors[name] = node.add_output();
      output->name = name;
      output->type = type;
    }
  }
  // A loop's layers read what later ones make.
  for (size_t i = 0; i < nodes.size(); ++i) {
    Values inputs;
    for (const Json& name : network["layers"][i].at("inputs"))
      inputs.push_back(name.is_null() ? nullptr : tensors[name.get<std::string>()]);
    nodes[i]->set_inputs(inputs);
  }
  for (const auto& [name, type] : interface_from(network.at("outputs")))
    graph.add_output(tensors.at(name), {name, type});
  return serialize_onnx(model);
}

/// The cache is replaced along with the engine, or not at all.
void save_timing_cache(const std::vector<Choice>& choices, const Path& timings) {
  const auto choice = std::ranges::find(choices, "--save-timing-cache", &Choice::flag);
  if (choice == choices.end() || !exists(timings)) return;
  const Path cache = choice->values.back();
  try {
    require(!Destination(cache).is_protected(), "{} is read-only", cache.string());
    write_file(cache, FileRange::open(timings).read().view);
  } catch (const Error& error) {
    log::warning("The timings are not saved: {}", error.what());
  }
}

/// The parser counts the nodes of the file, and netgraft knows their sources.
[[noreturn]] void refuse(const Json& errors, const Model& model, const Release& release) {
  const std::vector<Node*> nodes = model.graph->nodes();
  std::string text;
  for (const Json& error : errors) {
    const auto index = error.at("node").get<int64_t>();
    const Node* node = index >= 0 && index < std::ssize(nodes) && nodes[index]->op == error.at("op").get<std::string>()
                           ? nodes[index]
                           : nullptr;
    const std::string name = error.at("name").get<std::string>();
    const std::string objection = node != nullptr ? objection_to(*node, release) : "";
    const std::string line = fmt::format("\n  {}: {}",
                                         node != nullptr ? node->describe()
                                         : name.empty()  ? "the model"
                                                         : fmt::format("node '{}'", name),
                                         objection.empty() ? error.at("text").get<std::string>() : objection);
    if (!text.contains(line)) text += line;
  }
  fail(
      "TensorRT's parser refuses it:{}\n  Cut such nodes off with --inputs or --outputs, or replace them through "
      "--op-library",
      text);
}

}  // namespace

Release chosen_release(const BuildOptions& options, const Strings& pythons) {
  if (options.version) return options.named_release();
  try {
    const Release release = installed_release(*start_tensorrt(options, pythons), options);
    require(release.parser() >= kOldestClassic, "{} is too old; netgraft knows the rules from 8.5 on", release.title());
    log::info("The rules are those of {}, which is installed", release.title());
    return release;
  } catch (const MissingFramework&) {
    log::info("The rules are those of {}; --trt-version names another", options.named_release().title());
    return options.named_release();
  }
}

EngineBuilder::EngineBuilder(const BuildOptions& options, const Strings& pythons, const Path& output)
    : options_(options), output_(output), scratch_(std::filesystem::temp_directory_path()) {
  try {
    worker_ = start_tensorrt(options, pythons);
  } catch (const MissingFramework& error) {
    const Path onnx = Path(output).replace_extension(".onnx");
    std::string package = options.flavor == Flavor::Rtx ? "tensorrt-rtx" : "tensorrt";
    if (!options.flavor) package += "    (or tensorrt-rtx, which builds with no GPU)";
    fail(
        "{}\n  Install it with: pip install {}\n  Or write the ONNX file, with --target tensorrt -o {}, and where "
        "TensorRT is, run:\n    {}",
        error.what(), package, for_the_shell(onnx.string()),
        trtexec_line(options.named_release(), options.choices, profiles_as_given(options.profiles), onnx, output,
                     nullptr));
  }
  release_ = installed_release(*worker_, options);
  require(options.version.value_or(release_.version) == release_.version,
          "{} is installed, and builds engines only for itself. For {}, add --target tensorrt and write an ONNX file",
          worker_->version(), options.named_release().title());
}

Engine EngineBuilder::build(const Model& model) {
  std::vector<Profile> profiles = complete_profiles(model, options_.profiles);
  const Path file = scratch_.path() / "model.onnx";
  write_onnx(model, file);
  if (!options_.dumps_network) require_right_outputs(model, file, profiles);
  return run({{"onnx", file.string()}}, std::move(profiles), &model);
}

Engine EngineBuilder::build_from_script(const std::string& script) {
  return run({{"script", script}}, profiles_as_given(options_.profiles), nullptr);
}

std::string EngineBuilder::why_not_run(const Model& model) const {
  if (options_.dumps_network) return "none was built";
  if (options_.has("--strip-plan")) return "it has no weights";
  for (const std::string_view flag : {"--trt-outputs", "--trt-exclude-outputs", "--trt-network-postprocess-script"}) {
    if (options_.has(flag)) return fmt::format("{} may have changed its outputs", flag);
  }
  const auto is_dynamic = [](const Value* input) { return !input->type.fixed_shape(); };
  const bool lacks_profile =
      std::ranges::any_of(model.graph->inputs(), is_dynamic) && options_.needs().data_shapes.empty();
  return lacks_profile ? "no profile was given for its dynamic dimensions" : "";
}

std::unique_ptr<Runner> EngineBuilder::runner(const Model& model) const {
  const Json answer = worker_->request("start_checking", {{"onnx", (scratch_.path() / "model.onnx").string()},
                                                          {"engine", (scratch_.path() / "engine").string()},
                                                          {"choices", choices()},
                                                          {"obstacle", why_not_run(model)}});
  check_ = {answer.at("runs").get<std::string>(), answer.at("obstacle").get<std::string>()};
  if (check_.runs == "onnx") return std::make_unique<ModelRunner>(copy_model(model), "the ONNX model for TensorRT");
  Strings outputs;
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) outputs.push_back(model.graph->output_info(i).name);
  return std::make_unique<WorkerRunner>(worker_, outputs, check_.runs == "engine");
}

Json EngineBuilder::choices() const {
  Json list = Json::array();
  for (const Choice& choice : options_.choices) {
    list.push_back({{"flag", choice.flag()},
                    {"action", choice.setting->action},
                    {"target", choice.setting->target},
                    {"values", choice.values}});
  }
  return list;
}

/// This looks at the network as it is parsed, before flags and scripts have changed its outputs on purpose.
void EngineBuilder::require_right_outputs(const Model& model, const Path& file, const std::vector<Profile>& profiles) {
  const std::vector<InputSizes> samples = sizes_to_check(model, profiles);
  const Json answer =
      worker_->request("describe_outputs", {{"onnx", file.string()}, {"choices", choices()}, {"samples", samples}});
  for (size_t i = 0; i < answer.size(); ++i) require_same_outputs(model, samples[i], interface_from(answer[i]));
}

Engine EngineBuilder::run(Json request, std::vector<Profile> profiles, const Model* model) {
  const Progress progress(options_.dumps_network ? "Parsing in TensorRT" : "Building the engine");
  const Path made = scratch_.path() / "engine";
  request["engine"] = options_.dumps_network ? "" : made.string();
  request["profiles"] = profiles;
  request["choices"] = choices();
  const Path timings = scratch_.path() / "timings";
  request["timings"] = timings.string();
  const Json answer = worker_->request("build", request);
  for (const Json& warning : answer.at("warnings")) log::warning("TensorRT: {}", warning.get<std::string>());
  if (answer.contains("parser_errors") && model != nullptr) refuse(answer["parser_errors"], *model, release_);
  require(!answer.contains("refusal"), "{}", answer.value("refusal", ""));

  const Json& network = answer.at("network");
  const Bytes content = options_.dumps_network ? Bytes::owning(as_onnx(network)) : FileRange::open(made).read();
  write_file(output_, content.view);
  save_timing_cache(options_.choices, timings);
  return {worker_->version(),
          answer.at("targets").get<Strings>(),
          interface_from(network.at("inputs")),
          interface_from(network.at("outputs")),
          network.at("layer_count").get<int64_t>(),
          std::move(profiles),
          content.size()};
}

}  // namespace netgraft::tensorrt
