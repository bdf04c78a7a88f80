#include "driver/format_options.hpp"

#include <fmt/ranges.h>
#include <algorithm>

#include "driver/registry.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

struct Owner {
  std::string_view title;
  OptionRows options;

  const Option* find(std::string_view name) const {
    const auto found = std::ranges::find_if(options, [&](const Option& option) { return option.is_called(name); });
    return found != options.end() ? &*found : nullptr;
  }
};
using Owners = std::vector<Owner>;

Owner owner_of(const Frontend& frontend) { return {frontend.title, frontend.options}; }

Owner owner_of(const Target& target) {
  Owner owner{target.title, target.legalizing_options};
  owner.options.insert(owner.options.end(), target.options.begin(), target.options.end());
  return owner;
}

Owners owners_of(const auto& entries) {
  Owners owners;
  for (const auto* entry : entries) {
    // A variant has the options of its format.
    if constexpr (requires { entry->variant_of; }) {
      if (!entry->variant_of.empty()) continue;
    }
    if (!std::ranges::contains(owners, entry->title, &Owner::title)) owners.push_back(owner_of(*entry));
  }
  return owners;
}

std::string titles_with(std::string_view flag, const Owners& owners) {
  std::vector<std::string_view> titles;
  for (const Owner& owner : owners) {
    if (owner.find(flag) != nullptr) titles.push_back(owner.title);
  }
  return fmt::to_string(fmt::join(titles, ", "));
}

/// Each format's own help, unless they all say the same.
std::string shared_help(const Option& option, const Owners& owners) {
  Strings parts;
  bool are_alike = true;
  for (const Owner& owner : owners) {
    const Option* own = owner.find(option.name());
    if (own == nullptr) continue;
    are_alike = are_alike && own->help == option.help;
    parts.push_back(fmt::format("{}: {}", owner.title, own->help));
  }
  if (are_alike) return fmt::format("{}: {}", titles_with(option.name(), owners), option.help);
  return fmt::to_string(fmt::join(parts, ". "));
}

void add_owned_options(OptionTable& table, OptionValues& values, const Owners& owners, std::string_view doing) {
  for (const Owner& owner : owners) {
    for (Option option : owner.options) {
      const std::string name = option.name();
      if (table.find(name) != nullptr) continue;
      const auto owns_it = [&](const Owner& other) { return other.find(name) != nullptr; };
      const bool is_shared = std::ranges::count_if(owners, owns_it) > 1;
      if (is_shared) option.help = shared_help(option, owners);
      table.group(fmt::format("{} {}", doing, is_shared ? "several formats" : owner.title));
      table.add(OptionRows{option}, values);
    }
  }
}

/// Empty if the owner has them all.
std::string misfit_among(const OptionValues& values, const Owner& owner, const Owners& owners, std::string_view doing) {
  for (const auto& [name, value] : values) {
    if (owner.find(name) == nullptr)
      return fmt::format("{} doesn't apply to {}; it is for {} {}", name, owner.title, doing,
                         titles_with(name, owners));
  }
  return "";
}

}  // namespace

void add_frontend_options(OptionTable& table, OptionValues& values) {
  add_owned_options(table, values, owners_of(frontends()), "Reading");
}

void add_target_options(OptionTable& table, OptionValues& values) {
  add_owned_options(table, values, owners_of(targets()), "Writing");
}

void add_legalizing_options(OptionTable& table, OptionValues& values) {
  Owners owners;
  for (const Target* target : targets()) {
    if (!std::ranges::contains(owners, target->title, &Owner::title))
      owners.emplace_back(target->title, target->legalizing_options);
  }
  add_owned_options(table, values, owners, "For");
}

void require_applicable(const OptionValues& values, const Frontend& frontend) {
  if (values.empty()) return;
  const std::string misfit = misfit_among(values, owner_of(frontend), owners_of(frontends()), "reading");
  require(misfit.empty(), "{}", misfit);
}

std::unique_ptr<TargetWriter> open_target(const Target& target, const OptionValues& values) {
  const std::string misfit =
      values.empty() ? "" : misfit_among(values, owner_of(target), owners_of(targets()), "writing");
  if (!misfit.empty()) throw UsageError(misfit);
  return target.open(values);
}

}  // namespace netgraft
