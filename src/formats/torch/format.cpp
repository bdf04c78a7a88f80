#include "backend/format.hpp"

#include "formats/torch/read/torch.hpp"
#include "sources/program_source.hpp"

namespace netgraft {
namespace {

using enum Option::Takes;

Recognition probe(const Path& path) { return {.is_mine = exists(path) && torch::recognizes(path)}; }

std::unique_ptr<Source> open(const ReadRequest& request) { return program_source(torch::open(request), request); }

}  // namespace

Format torch_format() {
  const OptionRows options{
      {"--signature", One, "NAME", "A TorchScript method, or a program in a .pt2"},
      {"--training-mode", One, "eval|keep", "For a model in training mode: convert it as after eval(), or as it is"},
      {"--freeze-state", Nothing, "", "Bake in the state that a model keeps between calls"},
  };
  return {.frontend = Frontend{.name = "torch",
                               .alias = "pytorch",
                               .title = "PyTorch",
                               .options = options,
                               .probe = probe,
                               .open = open,
                               .operators = torch::operators,
                               .worker = "run_torch"},
          .example = "model.pt2 -o model.onnx --batch-size N --check"};
}

}  // namespace netgraft
