#include "backend/format.hpp"

#include <algorithm>

#include "formats/tensorflow/read/checkpoints.hpp"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

using enum Option::Takes;

Recognition probe(const Path& path) {
  if (!exists(path)) return {.is_mine = tensorflow::names_checkpoint(path)};
  if (tensorflow::recognizes(path)) return {.is_mine = true};
  if (is_directory(path) || !FileRange::open(path).read().view.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb")) return {};
  return {.obstacle = "this is a TensorFlow checkpoint, which holds weights but no graph"};
}

std::string_view advice(const std::vector<UnsupportedOperator>& missing) {
  if (!std::ranges::contains(missing, "XlaCallModule", &UnsupportedOperator::op)) return "";
  return "as XlaCallModule holds a program that JAX has compiled, export a SavedModel of plain operators: in Keras, "
         "set "
         "KERAS_BACKEND=tensorflow and call model.export(path)";
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  return tensorflow::source_of(tensorflow::read(request), request);
}

}  // namespace

std::unique_ptr<Source> tensorflow::source_of(Model model, const ReadRequest& request) {
  return translated_source(std::move(model), request, {.operators = operators, .settle = settle, .advice = advice});
}

Format tensorflow_format() {
  const OptionRows options{
      {"--ckpt", One, "NAME", "The checkpoint in a folder of several (default: the latest)"},
      {"--tag", One, "TAG", "The graph of a SavedModel (default: serve)"},
      {"--signature", One, "NAME", "A SavedModel's signature (default: serving_default)"},
      {"--graph-names", Nothing, "", "Name a SavedModel's inputs and outputs after their tensors"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "tensorflow",
                               .title = "TensorFlow",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = tensorflow::operators,
                               .worker = "run_tensorflow"},
          .example = "frozen.pb -o model.onnx --outputs logits --set is_training=false"};
}

}  // namespace netgraft
