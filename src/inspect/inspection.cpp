#include "inspect/inspection.hpp"

#include <nlohmann/json.hpp>

#include "inspect/model_json.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// The formula for a convolutional network with a dynamic image size fills pages.
constexpr size_t kLongestFormula = 120;

std::optional<std::string> formula_of(const Work& work) {
  std::string formula = work.multiply_adds.to_string();
  return formula.size() <= kLongestFormula ? std::optional(std::move(formula)) : std::nullopt;
}

Json work_json(const Work& work) {
  const auto count = work.multiply_adds.constant();
  const auto formula = formula_of(work);
  return {{"count", count ? Json(*count) : Json()},
          {"formula", formula && !count ? Json(*formula) : Json()},
          {"per_sample", work.per_sample},
          {"uncounted", work.uncounted}};
}

std::string with_magnitude(int64_t count) {
  const auto size = static_cast<double>(count);
  if (size >= 1e9) return fmt::format("{} ({:.2f} G)", count, size / 1e9);
  return size >= 1e6 ? fmt::format("{} ({:.2f} M)", count, size / 1e6) : fmt::to_string(count);
}

std::string work_text(const std::optional<Work>& work) {
  if (!work) return "unknown";
  const auto count = work->multiply_adds.constant();
  const auto formula = count ? with_magnitude(*count) : formula_of(*work);
  if (!formula) return "they depend on dynamic dimensions; fix those with --input-shapes";
  std::string text = *formula + (work->per_sample ? " at a batch size of 1" : "");
  if (work->uncounted.empty()) return text;
  const size_t others = work->uncounted.size() - 1;
  return fmt::format("at least {}, without {}{}", text, work->uncounted[0],
                     others > 0 ? fmt::format(" and {} more", others) : "");
}

std::string statistics_text(const Inspection& inspection) {
  const Contents contents = count_contents(inspection.model);
  std::string text = fmt::format("---- {} Operator Type(s) ----\n", contents.operators.size());
  for (const auto& [op, count] : contents.operators) text += fmt::format("{:>6}  {}\n", count, op);
  text += fmt::format("\n---- Size ----\nParameters:    {}\nWeight bytes:  {}{}\nMultiply-adds: {}\n",
                      with_magnitude(contents.parameters), contents.weight_bytes,
                      contents.weight_bytes >= 1000 ? fmt::format(" ({})", readable_size(contents.weight_bytes)) : "",
                      work_text(inspection.work));
  if (!inspection.unsupported.empty()) {
    text += fmt::format("\n---- {} Unsupported Operator Type(s) ----\n", inspection.unsupported.size());
  }
  for (const auto& [op, count, example, skeleton, obstacle] : inspection.unsupported) {
    text += fmt::format("{:>6}  {}, such as '{}'\n", count, op, example);
  }
  if (inspection.unbounded) {
    text += fmt::format("\n---- {} Tensor(s) with Unbounded DDS ----\n", inspection.unbounded->size());
    for (const std::string& name : *inspection.unbounded) text += name + "\n";
  }
  return printable(text);
}

}  // namespace

Strings inspection_facts(const Inspection& inspection) {
  const Contents contents = count_contents(inspection.model);
  Strings facts{
      fmt::format("{} model, {} node{}", inspection.title, contents.nodes, contents.nodes == 1 ? "" : "s"),
      fmt::format("Parameters: {}, in {}", with_magnitude(contents.parameters), readable_size(contents.weight_bytes)),
      "Multiply-adds: " + work_text(inspection.work)};
  if (inspection.work && !inspection.work->multiply_adds.is_constant())
    facts.push_back(fmt::format("The bars take dynamic dimensions as {}.", kAssumedSize));
  if (!inspection.problem.empty()) facts.push_back("Shapes are incomplete: " + inspection.problem);
  return facts;
}

std::string inspection_text(const Inspection& inspection, const ListingOptions& options) {
  return fmt::format("==== {} Model ====\n{}\n\n{}", inspection.title, listing(inspection.model, options),
                     statistics_text(inspection));
}

Json inspection_json(const Inspection& inspection, const ListingOptions& options) {
  Json json{{"source_format", inspection.format}};
  json.update(model_json(inspection.model, options));
  json["multiply_adds"] = inspection.work ? work_json(*inspection.work) : Json();
  json["unsupported"] = unsupported_json(inspection.unsupported);
  json["problem"] = inspection.problem.empty() ? Json() : Json(inspection.problem);
  if (inspection.unbounded) json["unbounded_dds"] = *inspection.unbounded;
  return json;
}

}  // namespace netgraft
