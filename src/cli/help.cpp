#include "cli/help.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

constexpr std::array kCommonFlags{"--output",      "--to",      "--target", "--opset", "--input-shapes",
                                  "--batch-size",  "--outputs", "--fp16",   "--int8",  "--quantize",
                                  "--load-inputs", "--check",   "--python", "--json"};

/// "Writing Some Format" gives "someformat", and "Inputs and outputs" gives "inputs".
std::string topic_of(const OptionTable::Row& row) {
  std::string title = lowercase(row.group);
  if (title.ends_with("several formats")) return "source";
  if (!title.starts_with("reading ") && !title.starts_with("writing ")) {
    return title.contains(" and ") ? title.substr(0, title.find(' ')) : title.substr(title.rfind(' ') + 1);
  }
  title.erase(0, title.find(' '));
  std::erase_if(title, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return title;
}

std::vector<std::string> topics_of(const OptionTable& options) {
  std::vector<std::string> topics;
  for (const OptionTable::Row& row : options.rows()) {
    if (row.option.help.empty() || row.option.is_positional()) continue;
    if (!std::ranges::contains(topics, topic_of(row))) topics.push_back(topic_of(row));
  }
  std::ranges::sort(topics);
  topics.emplace_back("all");
  return topics;
}

}  // namespace

bool has_topics(const OptionTable& options) {
  constexpr size_t kMostFlags = 90;
  return options.rows().size() > kMostFlags;
}

bool is_shown_under(const OptionTable::Row& row, const std::string& topic) {
  if (topic.empty()) return std::ranges::contains(kCommonFlags, row.option.name());
  return topic == "all" || topic == topic_of(row);
}

void require_topic(const OptionTable& options, const std::string& topic) {
  const std::vector<std::string> topics = topics_of(options);
  if (!topic.empty() && !std::ranges::contains(topics, topic))
    throw UsageError(fmt::format("there is no topic '{}', only {}", topic, quoted_list(topics, topics.size())));
}

std::string topics_text(const OptionTable& options, const std::string& command) {
  constexpr size_t kWidth = 78;
  std::string text = fmt::format("`{} --help TOPIC` shows more flags. The topics are:\n ", command);
  for (const std::string& topic : topics_of(options)) {
    if (text.size() - text.rfind('\n') + topic.size() > kWidth) text += "\n ";
    text += " " + topic;
  }
  return text;
}

}  // namespace netgraft::cli
