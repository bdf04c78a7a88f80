#include "formats/huggingface/read/reader.hpp"

#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/built_source.hpp"
#include "formats/huggingface/read/folder.hpp"
#include "formats/huggingface/read/genai.hpp"
#include "formats/huggingface/read/leftovers.hpp"
#include "formats/huggingface/read/safetensors.hpp"
#include "formats/huggingface/read/sentences.hpp"
#include "formats/huggingface/read/through_python.hpp"
#include "platform/error.hpp"
#include "sources/graph_source.hpp"
#include "support/log.hpp"

namespace netgraft::huggingface {
namespace {

/// Weights without a graph, which can only be looked at.
class WeightListing final : public Source {
 public:
  WeightListing(const NamedTensors& tensors, const ReadRequest& request, std::string obstacle)
      : Source({}, request), obstacle_(std::move(obstacle)) {
    require(request.is_for_listing, "{}", obstacle_);
    for (const auto& [name, tensor] : tensors) model_.graph->add_constant(tensor, name);
  }

  Model lower() override { fail("{}", obstacle_); }

  Model outline() const override {
    Model copy;
    for (const Value* weight : model_.graph->constants()) copy.graph->add_constant(*weight->constant, weight->name);
    return copy;
  }

 private:
  void apply_edits() override {}

  std::string obstacle_;
};

Built build(const Architecture& architecture, const Path& folder, const Config& config, const Goal& goal,
            const std::string& part, const Strings& ignored) {
  Network net(config, Checkpoint(read_weights(folder), architecture.prefixes), goal, part);
  architecture.build(net);
  if (goal.task == Task::Sentences) add_sentence_modules(net, folder);
  label_count(config);
  require_all_used(config, net.weights, ignored);
  return {std::move(net.model), net.part, net.parts, net.decoder_sizes};
}

std::unique_ptr<Source> open_folder(const Path& folder, ReadRequest request) {
  const Config config = read_config(folder);
  Strings ignored;
  request.options.for_each("--ignore-unused", append_to(ignored));
  const std::string type = config.text("model_type", "");
  require(!type.empty(),
          "config.json has no model_type, so this is no model of transformers; export it with torch.export");
  require_stock_model(config, ignored);
  const Architecture* architecture = find_architecture(type);
  if (architecture == nullptr && request.pythons.empty()) {
    return std::make_unique<WeightListing>(
        read_weights(folder), request,
        fmt::format("netgraft doesn't build the model type '{}' itself; `netgraft ops --from huggingface` lists those "
                    "that it does. A Python with transformers and PyTorch can export it:\n"
                    "    netgraft convert FOLDER -o out/model.onnx --python python3",
                    type));
  }

  const auto task = request.options.last("--task");
  const Goal goal = task ? goal_named(*task) : goal_of(config);
  const std::string part = request.signature().value_or("");
  Built built = architecture != nullptr ? build(*architecture, folder, config, goal, part, ignored)
                                        : exported_by_python(folder, goal, part, request.pythons);
  require(part.empty() || !built.parts.empty(), "it has no parts for --signature to choose from");
  if (part.empty()) request.findings->parts = built.parts;
  // For the worker of --check.
  request.note_file("folder", folder);
  request.options.add("--task", goal.name());
  request.options.add("--signature", built.part);
  if (!request.options.has("--model-only")) {
    request.findings->side_files = [folder, sizes = built.decoder_sizes](const Path& result, std::string_view target) {
      std::vector<SideFile> files = files_for_consumers(folder);
      if (!sizes || target != "onnxruntime") return files;
      name_tokenizer(folder, files);
      files.push_back(genai_config(folder, *sizes, result));
      return files;
    };
  }
  return built_source(std::move(built.model), request, config);
}

}  // namespace

Recognition probe(const Path& path) {
  if (const auto folder = model_folder(path)) {
    return {.is_mine = has_weights(*folder),
            .obstacle =
                "it has the config.json of transformers, but no model.safetensors and no pytorch_model.bin, "
                "whole or in shards; download those into the folder"};
  }
  std::error_code ignored;
  return {.is_mine = is_regular_file(path, ignored) && starts_safetensors(FileRange::open(path).read().view)};
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  if (const auto folder = model_folder(request.path)) return open_folder(*folder, request);
  require(!is_directory(request.path), "the folder has no config.json of transformers");
  return std::make_unique<WeightListing>(
      read_safetensors(FileRange::open(request.path)), request,
      "this is a safetensors file, which holds weights but no graph. For a model of transformers, name the folder that "
      "has config.json and model.safetensors. Build any other in Python, load its weights, and export it:\n"
      "    torch.export.save(torch.export.export(model.eval(), (example_input,)), \"model.pt2\")");
}

}  // namespace netgraft::huggingface
