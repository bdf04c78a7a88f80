#include "backend/format.hpp"

#include "formats/keras/read/keras.hpp"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "formats/tfjs/read/graph_model.hpp"
#include "formats/tfjs/read/layers_model.hpp"
#include "support/encoding.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

Path json_file(const Path& path) { return is_directory(path) ? path / "model.json" : path; }

Recognition probe(const Path& path) {
  if (!is_regular_file(json_file(path))) return {};
  const Bytes content = FileRange::open(json_file(path)).read();
  const bool is_json = trimmed(without_byte_order_mark(content.view).substr(0, 4096)).starts_with('{');
  return {.is_mine =
              is_json && (content.view.contains("\"modelTopology\"") || content.view.contains("\"weightsManifest\""))};
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  const Path file = json_file(request.path);
  const ModelJson model = parse_model_json(without_byte_order_mark(FileRange::open(file).read().view));
  return reading_json("its JSON is not as TF.js writes it", [&] {
    require(model.contains("modelTopology") && model["modelTopology"].is_object(),
            "it has weights, but no modelTopology");
    const tfjs::Weights weights = tfjs::read_weights(model, file);
    if (model["modelTopology"].contains("node"))
      return tensorflow::source_of(tfjs::read_graph_model(model, weights, request), request);
    return keras::source_of(tfjs::read_layers_model(model["modelTopology"], weights, request), request);
  });
}

}  // namespace

Format tfjs_format() {
  using enum Option::Takes;
  const OptionRows options{
      {"--graph-names", Nothing, "", "Name the inputs and outputs after their tensors, and not as the signature does"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "tfjs",
                               .title = "TF.js",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = tensorflow::operators}};
}

}  // namespace netgraft
