#include "formats/huggingface/read/through_python.hpp"

#include <nlohmann/json.hpp>

#include "formats/torch/read/torch.hpp"
#include "inspect/json.hpp"
#include "platform/input_files.hpp"
#include "sources/program_source.hpp"
#include "support/progress.hpp"
#include "workers/python_runner.hpp"
#include "workers/worker.hpp"

namespace netgraft::huggingface {
namespace {

InterfaceEdits interface_in(const Json& answer) {
  InterfaceEdits edits{.output_names = answer.at("outputs").get<Strings>()};
  for (const auto& [name, sizes] : answer.at("inputs").items()) {
    edits.input_names.push_back(name);
    Shape shape;
    for (const Json& size : sizes)
      shape.push_back(size.is_string() ? Dim::named(size.get<std::string>()) : size.get<int64_t>());
    edits.input_shapes.push_back({.shape = shape});
  }
  return edits;
}

}  // namespace

Built exported_by_python(const Path& folder, const Goal& goal, const std::string& part, const Strings& pythons) {
  const Progress progress("Exporting through transformers");
  Json settings = worker_settings({{"folder", folder}});
  settings["task"] = goal.name();
  settings["signature"] = part;
  Worker worker("run_transformers", "transformers", settings, pythons);
  const Json answer = worker.request("export", Json::object());

  const Peeking peeking;
  const ReadRequest request{.path = answer.at("path").get<std::string>()};
  const std::unique_ptr<Source> program = program_source(torch::open(request), request);
  program->cut(interface_in(answer), {});
  Built built{.model = program->lower(), .part = answer.at("part"), .parts = answer.at("parts")};
  if (const Ints sizes = answer.at("decoder_sizes"); !sizes.empty())
    built.decoder_sizes = {sizes.at(0), sizes.at(1), sizes.at(2), sizes.at(3), sizes.at(4), sizes.at(5), sizes.at(6)};
  return built;
}

}  // namespace netgraft::huggingface
