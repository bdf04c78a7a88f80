#include "formats/torch/read/argument_paths.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/text.hpp"

namespace netgraft::torch {
namespace {

size_t leaf_count(const Json& tree) {
  if (tree.at("type").is_null()) return 1;
  size_t count = 0;
  for (const Json& child : tree.at("children_spec")) count += leaf_count(child);
  return count;
}

Strings followed_by(Strings first, std::span<const std::string> rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace

ArgumentPaths::ArgumentPaths(const Json& graph_module)
    : named_tuples_(graph_module.value("treespec_namedtuple_fields", Json::object())) {
  for (const Json& spec : graph_module.at("signature").at("input_specs")) {
    const auto [kind, content] = chosen(spec);
    if (kind == "user_input") inputs_.push_back(name_in(content.at("arg")));
    if (kind == "constant_input") inputs_.emplace_back();
  }
  const Json& calls = graph_module.at("module_call_graph");
  if (calls.empty() || calls[0].at("signature").is_null()) return;
  const Json& signature = calls[0].at("signature");
  tree_ = parse_model_json(signature.at("in_spec").get<std::string>()).at(1);
  for (const Json& name : signature.value("forward_arg_names", Json())) argument_names_.push_back(name);
}

/// A tuple's and a list's are their positions.
Strings ArgumentPaths::keys_of(const Json& tree) const {
  Json context = tree.at("context");
  if (context.is_string() && named_tuples_.contains(context.get<std::string>())) {
    context = named_tuples_.at(context.get<std::string>()).at("field_names");
  } else if (context.is_string() && context.get<std::string>().starts_with('[')) {
    context = parse_model_json(context.get<std::string>());
  } else if (context.is_object()) {
    context = context.value("dict_context", Json());
  }
  // A dataclass lists its fields, and then those that are None.
  if (context.is_array() && !context.empty() && context[0].is_array()) context = Json(context[0]);
  const size_t count = tree.at("children_spec").size();
  Strings keys;
  for (size_t i = 0; i < count; ++i) {
    const Json key = context.is_array() && context.size() == count ? context[i] : Json(i);
    keys.push_back(key.is_string() ? key.get<std::string>() : key.dump());
  }
  return keys;
}

std::optional<size_t> ArgumentPaths::leaf_below(const Json& tree, std::span<const std::string> path) const {
  if (tree.at("type").is_null() || path.empty())
    return tree.at("type").is_null() && path.empty() ? std::optional<size_t>(0) : std::nullopt;
  const Strings keys = keys_of(tree);
  size_t before = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    const Json& child = tree.at("children_spec").at(i);
    if (keys[i] == path[0])
      return leaf_below(child, path.subspan(1)).transform([&](size_t own) { return before + own; });
    before += leaf_count(child);
  }
  return std::nullopt;
}

std::optional<size_t> ArgumentPaths::leaf_at(std::span<const std::string> path) const {
  if (tree_.is_null() || path.empty()) return std::nullopt;
  const size_t positional = tree_.at("children_spec").at(0).at("children_spec").size();
  const auto by_name = [&](const std::string& name, std::span<const std::string> rest) {
    const size_t position = std::ranges::find(argument_names_, name) - argument_names_.begin();
    const bool is_positional = position < std::min(positional, argument_names_.size());
    return leaf_below(tree_,
                      followed_by(is_positional ? Strings{"0", std::to_string(position)} : Strings{"1", name}, rest));
  };
  if (std::ranges::contains(argument_names_, path[0]) || path.size() == 1) return by_name(path[0], path.subspan(1));
  // Strict export numbers the leaves itself.
  if (path[0] == "flat_args" && path.size() == 2) return parse_integer(path[1]);
  // The items of *args are named args_0 and so on, and those of **kwargs by their keywords.
  const std::string item = fmt::format("{}_{}", path[0], path[1]);
  if (std::ranges::contains(argument_names_, item)) return by_name(item, path.subspan(2));
  return leaf_below(tree_, followed_by({"1"}, path.subspan(1)));
}

std::string ArgumentPaths::input_at(std::span<const std::string> path) const {
  if (const auto leaf = leaf_at(path); leaf && *leaf < inputs_.size()) return inputs_[*leaf];
  // The file doesn't give the keys of a class that the user registered, but the input is named after them.
  const std::string name = lowercase(fmt::to_string(fmt::join(path, "_")));
  return std::ranges::contains(inputs_, name) ? name : "";
}

}  // namespace netgraft::torch
