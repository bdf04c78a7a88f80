#include "backend/format.hpp"

#include "formats/tflite/read/storage.hpp"
#include "formats/tflite/read/tflite.hpp"
#include "formats/tflite/write/target.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

Recognition probe(const Path& path) { return {.is_mine = is_regular_file(path) && tflite::recognizes(path)}; }

std::unique_ptr<Source> open(const ReadRequest& request) {
  tflite::Read read = tflite::read(request);
  const bool stays_small = read.has_float16_weights && !request.options.has("--dequantize");
  return translated_source(
      std::move(read.model), request,
      {.operators = tflite::operators,
       .choose_storage = stays_small ? tflite::store_unsigned_and_halved : tflite::store_unsigned});
}

}  // namespace

Format tflite_format() {
  using enum Option::Takes;
  const OptionRows options{
      {"--signature", One, "NAME", "One of its signatures (default: serving_default, or the only one)"},
      {"--graph-names", Nothing, "", "Name the inputs and outputs after their tensors, and not as the signature does"},
      {"--dequantize", Nothing, "",
       "Make floats of all that is quantised, in inputs and outputs too; --fp32 implies it"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "tflite",
                               .alias = "litert",
                               .title = "TFLite",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = tflite::operators,
                               .worker = "run_tflite"},
          .targets = {tflite::target()},
          .example = "model.pt2 -o model.tflite --layout nhwc --int8 --load-inputs images/"};
}

}  // namespace netgraft
