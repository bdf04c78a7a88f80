#include "formats/huggingface/read/checkpoint.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

/// Older versions saved what they can compute.
const Strings kBuffers{"*position_ids", "*token_type_ids", "*rotary_emb.inv_freq", "h.*.attn.bias",
                       "*.masked_bias", "*coder.version",  "*._float_tensor"};

/// The heads of other tasks, and of pretraining.
// clang-format off
const Strings kHeads{
    "classification_head.*", "classifier.weight", "classifier.bias", "classifier.dense.*", "classifier.out_proj.*", "cls.*",
    "decoder.weight", "decoder.bias", "discriminator_predictions.*", "final_logits_bias", "generator_lm_head.*",
    "generator_predictions.*", "head.dense.*", "head.norm.*", "lm_head.*", "lm_predictions.*", "mask_predictions.*",
    "multiple_choice_head.*", "pooler.dense.*", "pre_classifier.*", "proj_out.weight", "qa_outputs.*", "score.weight",
    "score.bias", "vocab_layer_norm.*", "vocab_projector.*", "vocab_transform.*"};
// clang-format on

std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

/// In pieces, so that neither is ever in memory whole.
bool hold_the_same(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || !is_float(a.dtype())) return false;
  constexpr int64_t kPiece = 1 << 20;
  const Tensor first = a.ready_for_parts();
  const Tensor second = b.ready_for_parts();
  for (int64_t start = 0; start < a.count(); start += kPiece) {
    const int64_t count = std::min(kPiece, a.count() - start);
    if (first.part(start, count).view != second.part(start, count).view) return false;
  }
  return true;
}

}  // namespace

bool matches_any(const std::string& name, const Strings& patterns) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0; });
}

Checkpoint::Checkpoint(const NamedTensors& tensors, const Strings& prefixes) {
  for (const auto& [stored, tensor] : tensors) {
    std::string name =
        absl::StrReplaceAll(stored, {{"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}});
    const auto prefix =
        std::ranges::find_if(prefixes, [&](const std::string& start) { return name.starts_with(start); });
    if (prefix != prefixes.end()) name.erase(0, prefix->size());
    const auto [place, is_new] = entries_.try_emplace(name, std::make_shared<Entry>(stored, tensor));
    require(is_new, "the weights '{}' and '{}' have one place in the model; keep one", place->second->name, stored);
  }
}

const Checkpoint::Entry& Checkpoint::take(const std::string& name, const Ints& shape) {
  require(has(name), "the weight '{}' is missing, so the weights are not those of config.json, or of this --task",
          name);
  const Entry& entry = *entries_.at(name);
  require(is_float(entry.tensor.dtype()), "the weight '{}' is {}; convert the float model, and pass --quantize",
          entry.name, entry.tensor.dtype());
  require(entry.tensor.shape() == shape, "the weight '{}' has the shape {}, where config.json implies {}", entry.name,
          entry.tensor.shape(), shape);
  used_.insert(&entry);
  used_modules_.insert(module_of(name));
  return entry;
}

void Checkpoint::tie(const std::string& name, const std::string& other) {
  if (!has(other)) {
    if (has(name)) entries_[other] = entries_.at(name);
  } else if (!has(name) || entries_.at(name) == entries_.at(other) ||
             hold_the_same(entries_.at(name)->tensor, entries_.at(other)->tensor)) {
    entries_[name] = entries_.at(other);
  }
}

void Checkpoint::excuse(const Strings& patterns) { excused_.insert(excused_.end(), patterns.begin(), patterns.end()); }

Strings Checkpoint::left_over() const {
  Strings names;
  for (const auto& [name, entry] : entries_) {
    if (used_.contains(entry.get()) || matches_any(name, kBuffers) || matches_any(name, excused_)) continue;
    // The bias of a head whose weight was used belongs to no other task.
    if (!matches_any(name, kHeads) || used_modules_.contains(module_of(name))) names.push_back(entry->name);
  }
  return names;
}

}  // namespace netgraft::huggingface
