#include "formats/huggingface/read/task.hpp"

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

using NamedGoal = std::pair<std::string_view, Goal>;

constexpr auto kGoals = std::to_array<NamedGoal>({
    {"feature-extraction", {Task::Features}},
    {"sentence-similarity", {Task::Sentences}},
    {"fill-mask", {Task::MaskedWords}},
    {"text-classification", {Task::Sequences}},
    {"token-classification", {Task::Tokens}},
    {"question-answering", {Task::Questions}},
    {"text-generation", {Task::Generation}},
    {"text-generation-with-past", {Task::Generation, true}},
    {"text2text-generation", {Task::TextToText}},
    {"text2text-generation-with-past", {Task::TextToText, true}},
    {"automatic-speech-recognition", {Task::Speech}},
    {"automatic-speech-recognition-with-past", {Task::Speech, true}},
    {"image-classification", {Task::Images}},
    {"zero-shot-image-classification", {Task::ImagesAndTexts}},
});

/// The first that the class's name ends with decides.
constexpr auto kClassEndings = std::to_array<NamedGoal>({
    {"ForMaskedLM", {Task::MaskedWords}},
    {"ForSequenceClassification", {Task::Sequences}},
    {"ForTokenClassification", {Task::Tokens}},
    {"ForQuestionAnswering", {Task::Questions}},
    {"ForCausalLM", {Task::Generation, true}},
    {"LMHeadModel", {Task::Generation, true}},
    {"WhisperForConditionalGeneration", {Task::Speech, true}},
    {"ForConditionalGeneration", {Task::TextToText, true}},
    {"MTModel", {Task::TextToText, true}},
    {"ForCTC", {Task::Speech}},
    {"ForImageClassification", {Task::Images}},
    {"CLIPModel", {Task::ImagesAndTexts}},
    {"SiglipModel", {Task::ImagesAndTexts}},
    {"WithProjection", {Task::Features}},
    {"Model", {Task::Features}},
});

}  // namespace

std::string Goal::name() const { return std::string(std::ranges::find(kGoals, *this, &NamedGoal::second)->first); }

Strings task_names() { return kGoals | std::views::keys | std::ranges::to<Strings>(); }

Goal goal_named(const std::string& name) {
  const auto* found = std::ranges::find(kGoals, name, &NamedGoal::first);
  if (found != kGoals.end()) return found->second;
  throw UsageError(fmt::format("--task: '{}' is not one of {}", name, quoted_list(task_names(), kGoals.size())));
}

Goal goal_of(const Config& config) {
  const Strings classes = config.texts("architectures");
  if (classes.empty()) return {Task::Features};
  // T5's first name.
  if (classes[0] == "T5WithLMHeadModel") return {Task::TextToText, true};
  for (const auto& [ending, goal] : kClassEndings) {
    if (classes[0].ends_with(ending)) return goal;
  }
  fail("no task is known for the class '{}'; choose one with --task, such as feature-extraction", classes[0]);
}

}  // namespace netgraft::huggingface
