#include "formats/torch/read/guards.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "builder/conditions.hpp"
#include "builder/indexing.hpp"
#include "formats/torch/read/argument_paths.hpp"
#include "formats/torch/read/layout_guards.hpp"
#include "formats/torch/read/ties.hpp"
#include "ir/dim_parts.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

/// torch.export takes every dimension to be at least this, and still accepts less.
constexpr int64_t kAssumedSize = 2;

std::string dimension_name(const std::string& input, int64_t axis) { return fmt::format("{}.shape[{}]", input, axis); }

Dim value_at(const Formula& formula, int64_t symbols) {
  return dim_of(substituted(formula, [&](const Formula&) { return Formula::of(symbols); }));
}

bool is_bound(const Formula& condition, std::string_view sign) {
  return condition.is(sign) && condition.operands.size() == 2 && condition.operands[0].form == Formula::Form::Symbol &&
         condition.operands[1].is_integer();
}

/// `a + n == n + b` as `a == b`. A symbol is an integer, so nothing is rounded.
Formula without_common_term(Formula condition) {
  const auto is_sum_of_symbols = [](const Formula& side) {
    return side.is("+") && side.operands.size() == 2 &&
           std::ranges::all_of(side.operands, [](const Formula& term) { return term.form == Formula::Form::Symbol; });
  };
  if (!condition.is("==") || condition.operands.size() != 2 ||
      !std::ranges::all_of(condition.operands, is_sum_of_symbols))
    return condition;
  const std::vector<Formula>& left = condition.operands[0].operands;
  const std::vector<Formula>& right = condition.operands[1].operands;
  for (const size_t i : {0, 1}) {
    for (const size_t j : {0, 1}) {
      if (left[i].name == right[j].name) return Formula::operation("==", {left[1 - i], right[1 - j]});
    }
  }
  return condition;
}

}  // namespace

Formula stated_size(const Json& size) {
  if (size.contains("as_int")) return Formula::of(size.at("as_int").get<int64_t>());
  return parse_formula(size.at("as_expr").at("expr_str").get<std::string>());
}

Guards::Guards(const Json& program, std::span<const Input> inputs, Machine& machine, const Data& arguments)
    : program_(program), machine_(machine) {
  const Json& graph = program.at("graph_module").at("graph");
  for (const auto& [input, argument] : std::views::zip(inputs, arguments)) {
    if (!input.is_number) {
      const Json& sizes = graph.at("tensor_values").at(input.name).at("sizes");
      for (int64_t axis = 0; axis < std::ssize(sizes); ++axis)
        add_place(dimension_name(input.name, axis), argument, axis, sizes[axis]);
    } else if (input.type.dtype == DType::Int64) {
      add_place(input.name, argument, 0, graph.at("sym_int_values").at(input.name));
    }
  }
  if (is_example()) return;
  machine.builder.origin = std::make_shared<const Origin>("guards", "export::guards");
  enforce_relations();
  enforce_ranges();
  enforce_guards();
}

void Guards::add_place(std::string name, const Datum& argument, int64_t axis, const Json& size) {
  const Json example = size.contains("as_int") ? size : size.at("as_expr").value("hint", Json());
  place_numbers_[name] = places_.size();
  places_.emplace_back(std::move(name), argument, argument.is_number() ? nullptr : machine_.read(argument), axis,
                       stated_size(size),
                       example.contains("as_int") ? std::optional(example.at("as_int").get<int64_t>()) : std::nullopt);
}

Dim Guards::Place::label() const {
  if (!is_number()) return input->dim(axis);
  return argument.value == nullptr ? Dim(argument.integer) : Dim::unknown_integer();
}

const Guards::Place& Guards::place_named(const std::string& name) const {
  require(place_numbers_.contains(name), "'{}' is no dimension of an input", name);
  return places_[place_numbers_.at(name)];
}

bool Guards::is_example() const {
  return std::ranges::all_of(places_,
                             [](const Place& place) { return place.example && place.label() == *place.example; });
}

/// Each symbol gets its value from one place, and the other places that mention it must agree.
void Guards::enforce_relations() {
  std::map<std::string, Formula> definitions;
  std::set<const Place*> defining;
  for (const Place& place : places_) {
    if (place.stated.form == Formula::Form::Symbol &&
        definitions.emplace(place.stated.name, Formula::symbol(place.name)).second)
      defining.insert(&place);
  }
  for (const Place& place : places_) {
    const Strings symbols = symbols_in(place.stated);
    if (symbols.size() != 1 || definitions.contains(symbols[0])) continue;
    if (auto definition = solve(place, symbols[0])) {
      definitions.emplace(symbols[0], std::move(*definition));
      defining.insert(&place);
    }
  }
  std::vector<const Place*> distinct;
  for (const Place& place : places_) {
    const Strings symbols = symbols_in(place.stated);
    if (symbols.empty()) continue;
    const Dim stated = dim_of(place.stated);
    const auto twin = std::ranges::find(distinct, stated, [](const Place* other) { return dim_of(other->stated); });
    const Formula own = Formula::symbol(place.name);
    if (twin != distinct.end()) {
      const Formula equality = Formula::operation("==", {own, Formula::symbol((*twin)->name)});
      equalities_[to_string(equality)] = {&place, *twin};
      enforce(equality, true);
      continue;
    }
    distinct.push_back(&place);
    const auto is_defined = [&](const std::string& symbol) { return definitions.contains(symbol); };
    if (defining.contains(&place) || !std::ranges::all_of(symbols, is_defined)) continue;
    const Formula expected = substituted(place.stated, [&](const Formula& symbol) {
      require(is_defined(symbol.name), "the dimension {} is malformed", place.name);
      return definitions.at(symbol.name);
    });
    enforce(Formula::operation("==", {own, expected}), true);
  }
}

/// The symbol of a dimension that is `factor * symbol + offset`, which must then have that form.
std::optional<Formula> Guards::solve(const Place& place, const std::string& symbol) {
  const Dim offset = value_at(place.stated, 0);
  const Dim factor = value_at(place.stated, 1) - offset;
  if (!offset.is_constant() || factor.constant() < 1 || dim_of(place.stated) != (factor * Dim::named(symbol)) + offset)
    return std::nullopt;
  const Formula own = Formula::symbol(place.name);
  Formula shifted = offset == 0 ? own : Formula::operation("-", {own, Formula::of(offset.value())});
  if (factor == 1) return shifted;
  const Formula divisor = Formula::of(factor.value());
  enforce(Formula::operation(
      "==", {Formula::operation("%", {own, divisor}), Formula::of(floor_mod(offset, factor).value())}));
  return Formula::operation("//", {shifted, divisor});
}

/// A range decides a branch without leaving a guard, so it counts as one.
void Guards::enforce_ranges() {
  // Some are of symbols that come from data, or of the roots of derived dimensions, which have ranges of their own.
  std::unordered_map<Dim, Json, DimHash> ranges;
  for (const auto& [key, range] : program_.at("range_constraints").items()) ranges[dim_of(parse_formula(key))] = range;
  std::unordered_set<Dim, DimHash> stated;
  for (const Place& place : places_) stated.insert(dim_of(place.stated));
  for (const Place& place : places_) {
    const auto entry = ranges.extract(dim_of(place.stated));
    if (entry.empty()) continue;
    const Json& range = entry.mapped();
    const Formula own = Formula::symbol(place.name);
    if (const Json& bound = range.at("min_val"); bound.is_number_integer()) {
      const auto lowest = bound.get<int64_t>();
      const auto is_dimension = [&](const std::string& symbol) { return stated.contains(Dim::named(symbol)); };
      const bool follows_from_assumption = std::ranges::all_of(symbols_in(place.stated), is_dimension) &&
                                           value_at(place.stated, kAssumedSize).constant() >= lowest;
      if (lowest > kAssumedSize && !follows_from_assumption) {
        enforce(Formula::operation(">=", {own, Formula::of(lowest)}));
      } else if (place.is_number()) {
        enforce(Formula::operation(">=", {own, Formula::of(std::min<int64_t>(lowest, 0))}));
      }
    }
    if (const Json& bound = range.at("max_val"); bound.is_number_integer() && bound.get<int64_t>() < INT32_MAX)
      enforce(Formula::operation("<=", {own, Formula::of(bound.get<int64_t>())}));
  }
}

void Guards::enforce_guards() {
  if (!program_.contains("guards_code") || program_.at("guards_code").empty()) return;
  const ArgumentPaths paths(program_.at("graph_module"));
  LayoutGuards layout_guards(program_.at("graph_module").at("graph"));
  for (const Json& code : program_.at("guards_code")) {
    Formula guard = substituted(parse_formula(code.get<std::string>()),
                                [&](const Formula& source) { return in_terms_of_places(source, paths); });
    if (layout_guards.includes(
            substituted(guard, [&](const Formula& place) { return place_named(place.name).stated; })))
      continue;
    // In the form of a range, which then needn't be checked twice.
    if (is_bound(guard, ">") && guard.operands[1].number.integer < INT64_MAX)
      guard = Formula::operation(">=", {guard.operands[0], Formula::of(guard.operands[1].number.integer + 1)});
    if (is_bound(guard, "<") && guard.operands[1].number.integer > INT64_MIN)
      guard = Formula::operation("<=", {guard.operands[0], Formula::of(guard.operands[1].number.integer - 1)});
    // Slicing compares a dimension with the largest int, which stands for the end.
    const bool is_vacuous = (is_bound(guard, "<=") || is_bound(guard, "!=")) &&
                            guard.operands[1].number.integer >= INT32_MAX - 1 &&
                            !place_named(guard.operands[0].name).is_number();
    if (!is_vacuous) enforce(without_common_term(guard));
  }
}

/// Inputs are fed without gaps and offsets, so their strides follow from their dimensions.
Formula Guards::in_terms_of_places(const Formula& source, const ArgumentPaths& paths) const {
  const std::span path(source.path);
  const int64_t axis = path.size() > 2 ? parse_integer(path.back()).value_or(-1) : -1;
  const std::string property = axis >= 0 ? path[path.size() - 2] : "";
  const bool is_of_axis = property == "size" || property == "stride";
  const std::string name = paths.input_at(is_of_axis ? path.first(path.size() - 2) : path);
  if (!path.empty() && path.back() == "storage_offset") return Formula::of(0);
  require(place_numbers_.contains(is_of_axis ? dimension_name(name, axis) : name),
          "one of its guards speaks of {}, which netgraft can't find among the inputs; give each input the shape that "
          "it was exported with, in --input-shapes",
          to_string(source));
  if (!is_of_axis) return Formula::symbol(name);
  if (property == "size") return Formula::symbol(dimension_name(name, axis));
  Formula stride = Formula::operation("*", {Formula::of(1), Formula::of(1)});
  for (int64_t inner = axis + 1; place_numbers_.contains(dimension_name(name, inner)); ++inner)
    stride.operands.push_back(Formula::symbol(dimension_name(name, inner)));
  return stride;
}

/// A label such as `2*s0` is a claim about the dimension, and so is any label where two dimensions are compared.
Datum Guards::size_at(const Place& place, bool distrusts_label) {
  if (place.is_number()) return place.argument;
  const Dim label = place.label();
  if (label.is_constant()) return Datum::of(label.value());
  const bool is_measured = distrusts_label || parts_of(label).has_value();
  Datum& size = sizes_[{place.name, is_measured}];
  if (size.is(Kind::Unset)) {
    Value* x = place.input;
    size = Datum::of(is_measured ? size_as_fed(machine_.builder, x, place.axis)
                                 : size_of(machine_.builder, x, place.axis));
  }
  return size;
}

void Guards::enforce(const Formula& condition, bool distrusts_labels) {
  const std::string text = to_string(condition);
  if (!enforced_.insert(text).second) return;
  const auto size = [&](const std::string& name) { return size_at(place_named(name), distrusts_labels); };
  // Before any branch in the condition, so that later conditions can read them too.
  for (const std::string& name : symbols_in(condition)) size(name);
  const Datum holds = in_context([&] { return fmt::format("its condition {} can't be checked", text); },
                                 [&] { return machine_.call("aten::Bool", {evaluate(condition, machine_, size)}); });
  if (holds.value != nullptr) {
    machine_.conditions.emplace_back(text, holds.value);
  } else if (holds.known_real() == 0) {
    refuse(condition);
  }
}

void Guards::refuse(const Formula& condition) const {
  constexpr std::string_view kAdvice = "give other shapes with --input-shapes, or export it again for these";
  if (is_bound(condition, "<=") || is_bound(condition, ">=")) {
    const Place& place = place_named(condition.operands[0].name);
    fail("it was exported for {} of at {} {}, not {}; {}", place.name, condition.is("<=") ? "most" : "least",
         to_string(condition.operands[1]), place.label(), kAdvice);
  }
  Strings sizes;
  for (const std::string& name : symbols_in(condition))
    sizes.push_back(fmt::format("{} is {}", name, place_named(name).label()));
  fail("it was exported on the condition {}, but {}; {}", to_string(condition),
       fmt::to_string(fmt::join(sizes, " and ")), kAdvice);
}

void Guards::spare_tied_inputs(const Data& results) {
  if (equalities_.empty()) return;
  Values tensors;
  for (const Datum& result : results) {
    if (result.is(Kind::Tensor)) tensors.push_back(machine_.read(result));
  }
  const Ties ties(machine_.builder.graph(), tensors);
  std::erase_if(machine_.conditions, [&](const Condition& condition) {
    if (!equalities_.contains(condition.text)) return false;
    const auto [one, other] = equalities_.at(condition.text);
    return one->label() == other->label() && ties.are_tied(one->input, other->input, one->label());
  });
}

}  // namespace netgraft::torch
