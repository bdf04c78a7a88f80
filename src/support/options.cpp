#include "support/options.hpp"

#include <algorithm>
#include <array>

#include "platform/error.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

void naming_option(std::string_view name, const std::function<void()>& work) {
  try {
    work();
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace

std::string Option::name() const {
  const size_t start = is_positional() ? 0 : flags.find("--");
  return flags.substr(start, flags.find(',', start) - start);
}

bool Option::is_called(std::string_view flag) const {
  return flags.contains(flag) && std::ranges::contains(split(flags, ','), flag);
}

bool Option::names_a_path() const {
  constexpr auto kWords = std::to_array<std::string_view>({"FILE", "FOLDER", "PATH", "MODEL", "LIBRARY"});
  const auto starts_the_name = [&](std::string_view word) { return value_name.starts_with(word); };
  return role != Role::Ignored && std::ranges::any_of(kWords, starts_the_name);
}

std::vector<std::string> Option::choices() const {
  if (!value_name.contains('|') || lowercase(value_name) != value_name) return {};
  const auto words = split(value_name, '|');
  return {words.begin(), words.end()};
}

void OptionValues::erase(std::string_view name) {
  std::erase_if(entries_, [&](const auto& entry) { return entry.first == name; });
}

std::optional<std::string> OptionValues::last(std::string_view name) const {
  std::optional<std::string> found;
  for_each(name, store_in(found));
  return found;
}

void OptionValues::for_each(std::string_view name, const OptionHandler& take) const {
  for (const auto& entry : entries_) {
    if (entry.first == name) naming_option(name, [&] { take(entry.second); });
  }
}

Option& OptionTable::add(Option option, OptionHandler take) {
  return rows_.emplace_back(std::move(option), group_, std::move(take)).option;
}

void OptionTable::add(const OptionRows& options, OptionValues& values) {
  for (const Option& option : options)
    add(option, [&values, name = option.name()](const std::string& value) { values.add(name, value); });
}

void OptionTable::add(const OptionTable& other, OptionValues& values) {
  for (const Row& row : other.rows_) {
    group(row.group);
    add(OptionRows{row.option}, values);
  }
}

Option& OptionTable::positional(std::string name, std::string help, OptionHandler take) {
  Option& added = required(std::move(name), "PATH", std::move(help), std::move(take));
  added.role = Option::Role::Model;
  return added;
}

Option& OptionTable::option(std::string flags, std::string value_name, std::string help, OptionHandler take) {
  return add({std::move(flags), Option::Takes::One, std::move(value_name), std::move(help)}, std::move(take));
}

Option& OptionTable::required(std::string flags, std::string value_name, std::string help, OptionHandler take) {
  Option& added = option(std::move(flags), std::move(value_name), std::move(help), std::move(take));
  added.is_required = true;
  return added;
}

Option& OptionTable::list(std::string flags, std::string value_name, std::string help, OptionHandler take) {
  return add({std::move(flags), Option::Takes::Several, std::move(value_name), std::move(help)}, std::move(take));
}

void OptionTable::flag(std::string flags, std::string help, std::function<void()> take) {
  add({.flags = std::move(flags), .help = std::move(help)}, [take = std::move(take)](const std::string&) { take(); });
}

void OptionTable::flag(std::string flags, std::string help, bool& target) {
  flag(std::move(flags), std::move(help), [&target] { target = true; });
}

void OptionTable::erase(std::string_view flag) {
  std::erase_if(rows_, [&](const Row& row) { return row.option.is_called(flag); });
}

const OptionTable::Row* OptionTable::find(std::string_view flag) const {
  const auto found = std::ranges::find_if(rows_, [&](const Row& row) { return row.option.is_called(flag); });
  return found != rows_.end() ? &*found : nullptr;
}

void OptionTable::set(std::string_view flag, const std::string& value) {
  const Row* found = find(flag);
  if (found == nullptr) throw UsageError(fmt::format("there is no option {}", flag));
  Row& row = rows_[found - rows_.data()];
  naming_option(split(row.option.flags, ',').front(), [&] {
    if (row.option.names_a_path() && value.empty()) throw UsageError("the path is empty");
    const std::vector<std::string> choices = row.option.choices();
    row.take(choices.empty() ? value : parse_choice(value, choices));
  });
  row.given.push_back(value);
}

}  // namespace netgraft
