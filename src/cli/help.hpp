// The help of a command with many flags: the common ones first, and the others by topic.
#pragma once

#include <string>

#include "support/options.hpp"

namespace netgraft::cli {

/// Whether its flags would fill more than two screens.
bool has_topics(const OptionTable& options);
/// An empty topic has the common flags, and "all" has every one.
bool is_shown_under(const OptionTable::Row& row, const std::string& topic);
/// Throws UsageError unless it is empty or one of the command's topics.
void require_topic(const OptionTable& options, const std::string& topic);
/// Lines that name the topics.
std::string topics_text(const OptionTable& options, const std::string& command);

}  // namespace netgraft::cli
