#include "formats/tensorrt/read/engine_source.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "formats/tensorrt/interface.hpp"
#include "inspect/json.hpp"
#include "ir/copy_model.hpp"
#include "support/model_json.hpp"
#include "workers/worker.hpp"

namespace netgraft::tensorrt {
namespace {

class EngineSource final : public Source {
 public:
  using Source::Source;

  Model lower() override {
    fail("an engine holds compiled kernels and no graph, so it can only be inspected, run and compared");
  }
  Model outline() const override { return copy_model(model_); }

 protected:
  void apply_edits() override {
    require(edits_.inputs.empty() && edits_.outputs.empty() && edits_.pinned.empty() && edits_.renames.empty(),
            "an engine's inputs and outputs can't be changed");
  }
};

/// A plan starts with four letters, of which the first depends on the version, and then a small number.
Recognition probe(const Path& path) {
  if (!is_regular_file(path)) return {};
  const Bytes content = FileRange::open(path).read();
  const std::string_view start = content.view.substr(0, 8);
  return {.is_mine = start.size() == 8 && start.substr(1, 3) == "trt" && start.back() == '\0'};
}

/// The worker that builds an engine puts this into the network's name.
std::optional<Json> noted_interface(std::string_view plan) {
  constexpr std::string_view kMark = "netgraft:";
  constexpr size_t kLongestName = 4096;
  const size_t start = plan.find(R"(netgraft:{"inputs":)");
  if (start == std::string_view::npos) return std::nullopt;
  std::istringstream name{std::string(plan.substr(start + kMark.size(), kLongestName))};
  Json interface;
  reading_json("its list of inputs and outputs is damaged", [&] { name >> interface; });
  return interface;
}

Json loaded_interface(const ReadRequest& request) {
  const Json settings{{"path", absolute(request.path).string()}};
  return Worker("run_engine", "TensorRT", settings, request.pythons).request("interface", Json::object());
}

std::unique_ptr<Source> open_engine(const ReadRequest& request) {
  const Bytes plan = FileRange::open(request.path).read();
  // RTX states the size of the whole plan.
  const uint64_t stated = plan.size() >= 24 ? load<uint64_t>(plan.data(), 2) : UINT64_MAX;
  require(!plan.view.starts_with("vtrt") || stated <= plan.size(), "the engine is cut off; copy or build it again");
  const std::optional<Json> noted = noted_interface(plan.view);
  const Json interface = noted ? *noted : loaded_interface(request);
  Model model;
  Graph& graph = *model.graph;
  reading_json("its list of inputs and outputs is damaged", [&] {
    for (const auto& [name, type] : interface_from(interface.at("inputs"))) graph.add_input(name, type);
    Node& engine = *graph.add_node("Engine", graph.inputs(), 0);
    engine.domain = "tensorrt";
    for (const auto& [name, type] : interface_from(interface.at("outputs"))) {
      Value* output = engine.add_output();
      output->name = name;
      output->type = type;
      graph.add_output(output, {name, type});
    }
  });
  return std::make_unique<EngineSource>(std::move(model), request);
}

}  // namespace

Frontend engine_frontend() {
  return {.name = "tensorrt",
          .alias = "trt",
          .title = "TensorRT",
          .probe = probe,
          .open = open_engine,
          .worker = "run_engine",
          .is_compiled = true};
}

}  // namespace netgraft::tensorrt
