#include "formats/huggingface/read/architectures.hpp"

namespace netgraft::huggingface {
namespace {

const std::map<std::string_view, Architecture>& all_architectures() {
  static const auto by_type = [] {
    std::map<std::string_view, Architecture> found;
    for (const auto family : {bart_family, bert_family, clip_family, deberta_family, gpt2_family, llama_family,
                              modernbert_family, t5_family, vit_family}) {
      for (const Architecture& architecture : family()) found.emplace(architecture.model_type, architecture);
    }
    return found;
  }();
  return by_type;
}

}  // namespace

const Architecture* find_architecture(std::string_view model_type) {
  const auto found = all_architectures().find(model_type);
  return found != all_architectures().end() ? &found->second : nullptr;
}

Strings architecture_names() { return all_architectures() | std::views::keys | std::ranges::to<Strings>(); }

}  // namespace netgraft::huggingface
