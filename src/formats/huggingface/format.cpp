#include "backend/format.hpp"

#include <fmt/ranges.h>

#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/reader.hpp"

namespace netgraft {

Format huggingface_format() {
  using enum Option::Takes;
  const OptionRows options{
      {"--task", One, "TASK",
       fmt::format("By default it follows from config.json. One of {}", fmt::join(huggingface::task_names(), ", "))},
      {"--signature", One, "NAME", "One part of an encoder-decoder, such as encoder_model"},
      {"--ignore-unused", Several, "NAME", "Config keys and weights that don't bear on the result; * is a wildcard"},
      {"--model-only", Nothing, "", "Don't put the config, tokenizer and preprocessor files beside the result"},
  };
  return {.frontend = Frontend{.name = "huggingface",
                               .alias = "hf",
                               .title = "Hugging Face",
                               .options = options,
                               .probe = huggingface::probe,
                               .open = huggingface::open,
                               .architectures = huggingface::architecture_names,
                               .worker = "run_transformers"},
          .example = "SmolLM2-135M-Instruct -o out/model.onnx --target onnxruntime --quantize weights-int4"};
}

}  // namespace netgraft
