#include "formats/tensorrt/write/engine.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/tensorrt/write/output_check.hpp"
#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "platform/output_file.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

using Json = nlohmann::ordered_json;

std::string_view flag_of(const Choice& choice) { return split(choice.setting->flags, ',')[0]; }

std::string for_the_shell(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-=_./:,+").contains(static_cast<char>(c));
  });
  return is_plain ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string trtexec_line(const BuildOptions& options, const Path& output) {
  const bool is_rtx = options.flavor == Flavor::Rtx;
  Strings words{is_rtx ? "tensorrt_rtx" : "trtexec", "--onnx=" + Path(output).replace_extension(".onnx").string(),
                "--saveEngine=" + output.string()};
  if (!is_rtx) words.emplace_back("--stronglyTyped");
  if (!is_rtx && !std::ranges::contains(options.choices, "--tf32", flag_of)) words.emplace_back("--noTF32");
  const std::vector<Profile> profiles = profiles_as_given(options.profiles);
  for (const Profile& profile : profiles) {
    if (profiles.size() > 1) words.push_back(fmt::format("--profile={}", &profile - profiles.data()));
    for (size_t bound = 0; bound < kBoundNames.size(); ++bound) {
      Strings shapes;
      // trtexec wants quotes around a name with a colon.
      for (const auto& [name, sizes] : profile)
        shapes.push_back(
            fmt::format("{1}{0}{1}:{2}", name, name.contains(':') ? "'" : "", fmt::join(sizes[bound], "x")));
      words.push_back(fmt::format("--{}Shapes={}", kBoundNames[bound], fmt::join(shapes, ",")));
    }
  }
  Strings left_out;
  for (const Choice& choice : options.choices) {
    if (choice.setting->trtexec.empty() && flag_of(choice) != "--tf32") left_out.emplace_back(flag_of(choice));
    if (!choice.setting->trtexec.empty())
      words.push_back(fmt::format(fmt::runtime(choice.setting->trtexec), fmt::join(choice.values, ",")));
  }
  std::ranges::transform(words, words.begin(), for_the_shell);
  return fmt::format("{}{}", fmt::join(words, " "),
                     left_out.empty() ? "" : fmt::format("\n  That leaves out {}.", fmt::join(left_out, ", ")));
}

Type type_from(const Json& tensor) {
  Type type{dtype_named(tensor.at("dtype").get<std::string>()).value_or(DType::Undefined)};
  if (tensor.at("shape").is_null()) return type;
  type.shape.emplace();
  for (const int64_t size : tensor["shape"].get<Ints>()) type.shape->push_back(size < 0 ? Dim::unknown() : Dim(size));
  return type;
}

std::vector<std::pair<std::string, Type>> interface_from(const Json& tensors) {
  std::vector<std::pair<std::string, Type>> interface;
  for (const Json& tensor : tensors) interface.emplace_back(tensor.at("name").get<std::string>(), type_from(tensor));
  return interface;
}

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

/// The worker adds its timings to `copy`, so that the cache itself is replaced along with the engine, or not at all.
/// Returns the cache's path, which is empty if none is to be saved.
Path divert_timing_cache(Json& choices, const Path& copy) {
  for (Json& choice : choices) {
    if (choice.at("flag") != "--save-timing-cache") continue;
    Path cache = choice.at("values").back().get<std::string>();
    choice["values"] = Strings{copy.string()};
    const Peeking peeking;
    if (is_regular_file(cache)) write_file(copy, FileRange::open(cache).read().view);
    return cache;
  }
  return {};
}

/// The parser counts the nodes of the file, and netgraft knows their sources.
[[noreturn]] void refuse(const Json& errors, const Model& model, Flavor flavor) {
  const std::vector<Node*> nodes = model.graph->nodes();
  std::string text;
  for (const Json& error : errors) {
    const auto index = error.at("node").get<int64_t>();
    const Node* node = index >= 0 && index < std::ssize(nodes) && nodes[index]->op == error.at("op").get<std::string>()
                           ? nodes[index]
                           : nullptr;
    const std::string name = error.at("name").get<std::string>();
    const std::string objection = node != nullptr ? objection_to(*node, flavor) : "";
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

EngineBuilder::EngineBuilder(const BuildOptions& options, const Strings& pythons, const Path& output)
    : options_(options), output_(output), scratch_(std::filesystem::temp_directory_path()) {
  const bool is_rtx = options.flavor == Flavor::Rtx;
  const Json settings{{"flavor", !options.flavor ? "" : is_rtx ? "rtx" : "classic"}};
  try {
    worker_ = std::make_unique<Worker>("build_engine", "TensorRT", settings, pythons);
  } catch (const MissingFramework& error) {
    fail(
        "{}\n  Install it with: pip install {}\n  Or write the ONNX file, with -o {} and no flags for the builder, and "
        "where TensorRT is, run:\n    {}",
        error.what(),
        !options.flavor ? "tensorrt    (or tensorrt-rtx, which builds with no GPU)"
        : is_rtx        ? "tensorrt-rtx"
                        : "tensorrt",
        for_the_shell(Path(output).replace_extension(".onnx").string()), trtexec_line(options, output));
  }
}

Flavor EngineBuilder::flavor() const { return worker_->version().contains("RTX") ? Flavor::Rtx : Flavor::Classic; }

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

Json EngineBuilder::choices() const {
  Json list = Json::array();
  for (const Choice& choice : options_.choices) {
    list.push_back({{"flag", flag_of(choice)},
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
  const Path timing_cache = divert_timing_cache(request["choices"], timings);
  const Json answer = worker_->request("build", request);
  for (const Json& warning : answer.at("warnings")) log::warning("TensorRT: {}", warning.get<std::string>());
  if (answer.contains("parser_errors") && model != nullptr) refuse(answer["parser_errors"], *model, flavor());
  require(!answer.contains("refusal"), "{}", answer.value("refusal", ""));

  const Json& network = answer.at("network");
  const Bytes content = options_.dumps_network ? Bytes::owning(as_onnx(network)) : FileRange::open(made).read();
  write_file(output_, content.view);
  if (!options_.dumps_network && exists(timings)) write_file(timing_cache, FileRange::open(timings).read().view);
  return {worker_->version(),
          flavor(),
          answer.at("targets").get<Strings>(),
          interface_from(network.at("inputs")),
          interface_from(network.at("outputs")),
          network.at("layer_count").get<int64_t>(),
          std::move(profiles),
          content.size()};
}

}  // namespace netgraft::tensorrt
