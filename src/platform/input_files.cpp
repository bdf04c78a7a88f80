#include "platform/input_files.hpp"

#include <algorithm>
#include <array>

#include "platform/output_transaction.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;

thread_local int peekers = 0;

bool is_named_as_part_of_a_model(const Path& file) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({".pb", ".pbtxt", ".meta", ".index", "checkpoint", ".h5", ".pdmodel",
                                       ".pdiparams", ".pdiparams.info", "__model__", "__params__"});
  const std::string name = file.filename();
  return name.contains(".data-0") || std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

}  // namespace

void note_input(const InputFile& input) {
  if (peekers > 0) return;
  if (OutputTransaction* transaction = OutputTransaction::covering(input.path)) transaction->add_input(input);
}

void note_model_folder(const Path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (is_named_as_part_of_a_model(entry)) note_input({entry});
  }
  for (const char* inner : {"variables", "assets", "assets.extra"}) {
    for (const auto& entry :
         fs::recursive_directory_iterator(folder / inner, fs::directory_options::skip_permission_denied, ignored))
      note_input({entry});
  }
}

Peeking::Peeking() { ++peekers; }
Peeking::~Peeking() { --peekers; }

}  // namespace netgraft
