#include "backend/format.hpp"

#include "formats/paddle/read/paddle.hpp"
#include "formats/paddle/write/target.hpp"
#include "sources/translated_source.hpp"

namespace netgraft {
namespace {

using enum Option::Takes;

Recognition probe(const Path& path) {
  return {.is_mine = exists(path) ? paddle::recognizes(path) : paddle::program_at_prefix(path).has_value()};
}

std::unique_ptr<Source> open(const ReadRequest& request) {
  return translated_source(paddle::read(request), request, {.operators = paddle::operators});
}

}  // namespace

Format paddle_format() {
  const OptionRows options{
      {"--weights", One, "FILE", "The parameters, if they aren't named like the program"},
      {"--random-weights", Nothing, "", "Make up missing weights, for benchmarking"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "paddle",
                               .title = "Paddle",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = paddle::operators,
                               .worker = "run_paddle"},
          .targets = {paddle::target()},
          .example = "model.onnx --to paddle -o paddle_model"};
}

}  // namespace netgraft
