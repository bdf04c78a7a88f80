#include "formats/torch/read/operators.hpp"

#include <algorithm>
#include <map>

#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/torch.hpp"
#include "frontend/lowering.hpp"
#include "support/text.hpp"

namespace netgraft::torch {
namespace {

/// Where and how a result is stored, which no value depends on.
constexpr auto kInertKeywords = std::to_array<std::string_view>(
    {"device", "generator", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"});

/// What TorchScript prints as syntax, or as a built-in function of Python.
constexpr auto kLanguage = std::to_array<std::string_view>(
    {"prim::Constant", "prim::DictConstruct", "prim::GetAttr", "prim::If", "prim::ListConstruct", "prim::ListUnpack",
     "prim::Loop", "prim::SetAttr", "prim::TupleConstruct", "prim::TupleUnpack", "prim::Uninitialized",
     "prim::isinstance", "prim::unchecked_cast", "higher_order::cond", "higher_order::map_impl", "higher_order::scan",
     "higher_order::while_loop", "higher_order::wrap_with_autocast", "higher_order::wrap_with_set_grad_enabled"});

Datum literal(std::string_view text) {
  static Heap literals;
  if (text == "None") return Datum::none();
  if (text == "True" || text == "False") return Datum::of(text == "True");
  if (const auto integer = parse_integer(text)) return Datum::of(*integer);
  if (const auto real = parse_real(text)) return Datum::of(*real);
  if (!text.starts_with('[')) return literals.text(std::string(text));
  Data items;
  for (const std::string_view item : split(text.substr(1, text.size() - 2), ';')) {
    if (!item.empty()) items.push_back(literal(item));
  }
  return literals.tuple(items);
}

Parameter parse_parameter(std::string_view text) {
  const size_t end = std::min(text.find_first_of(":?="), text.size());
  Parameter parameter{
      .name = text.substr(0, end), .allows_none = text.contains('?'), .is_inert = text.starts_with('~')};
  if (parameter.is_inert) parameter.name.remove_prefix(1);
  if (parameter.name == "self" || parameter.name == "input") parameter.kind = 'T';
  if (text.substr(end).starts_with(':')) parameter.kind = text[end + 1];
  if (text.contains('=')) parameter.fallback = literal(text.substr(text.find('=') + 1));
  parameter.allows_none = parameter.allows_none || parameter.fallback.is(Kind::None);
  return parameter;
}

using Table = std::map<std::string, std::vector<Overload>, std::less<>>;

void add_family(Table& table, Family family, bool is_dense) {
  for (const Operator& row : family) {
    Overload overload{.row = &row, .is_dense = is_dense || row.role == Role::Moves};
    for (const std::string_view text : split(row.signature, ',')) {
      if (!text.empty()) overload.parameters.push_back(parse_parameter(trimmed(text)));
    }
    for (const std::string_view name : split(row.names, ' ')) {
      table[(name.contains(':') ? "" : "aten::") + std::string(name)].push_back(overload);
    }
  }
}

const Table& table() {
  static const Table built = [] {
    Table all;
    // Python's own types come first, since they share names with tensor operators that take anything.
    for (const Family family : {container_ops(), number_ops(), query_ops(), complex_ops()})
      add_family(all, family, false);
    for (const Family family : {activation_ops(), binary_ops(), convolution_ops(), creation_ops(), normalization_ops(),
                                pooling_ops(), resampling_ops(), unary_ops()}) {
      add_family(all, family, true);
    }
    for (const Family family : {attention_ops(), fourier_ops(), gather_ops(), loss_ops(), matrix_ops(), ordering_ops(),
                                packed_ops(), quantized_ops(), rearranging_ops(), solver_ops(), recurrent_ops(),
                                reduction_ops(), scatter_ops(), shape_ops(), slice_ops(), vision_ops()}) {
      add_family(all, family, false);
    }
    return all;
  }();
  return built;
}

bool fits(const Parameter& parameter, const Datum& datum) {
  if (datum.is(Kind::None) && parameter.allows_none) return true;
  switch (parameter.kind) {
    case 'b':
      return datum.is(Kind::Bool);
    case 'i':
      return datum.is(Kind::Int);
    case 'n':
      return datum.is_number();
    case 's':
      return datum.is(Kind::Text);
    case 'l':
      return datum.is(Kind::Int) || datum.is_sequence();
    case 'T':
      return datum.is(Kind::Tensor);
    case 'X':
      return datum.is(Kind::Tensor) || datum.is_number();
    case 'C':
      return datum.is(Kind::Complex);
    case 'Z':
      return datum.is(Kind::Tensor) || datum.is_number() || datum.is(Kind::Complex);
    case 'Q':
      return datum.is(Kind::Quantized);
    case 'L':
      return datum.is_sequence();
    case 'D':
      return datum.is(Kind::Dict);
    default:
      return true;
  }
}

}  // namespace

Datum Arguments::take(std::string_view keyword) {
  const auto found = std::ranges::find(keywords, keyword);
  if (found == keywords.end()) return Datum::none();
  const auto place = values.end() - (keywords.end() - found);
  const Datum taken = *place;
  values.erase(place);
  keywords.erase(found);
  return taken;
}

std::span<const Overload> overloads_of(std::string_view name) {
  const auto found = table().find(name);
  return found != table().end() ? std::span(found->second) : std::span<const Overload>();
}

std::optional<Data> bind(const Overload& overload, const Arguments& arguments) {
  const std::vector<Parameter>& parameters = overload.parameters;
  const size_t positional = arguments.positional_count();
  if (positional > parameters.size()) return std::nullopt;
  Data bound(arguments.values.begin(), arguments.values.begin() + positional);
  for (size_t i = positional; i < parameters.size(); ++i) bound.push_back(parameters[i].fallback);
  for (size_t i = 0; i < arguments.keywords.size(); ++i) {
    const size_t index = std::ranges::find(parameters, arguments.keywords[i], &Parameter::name) - parameters.begin();
    if (index == parameters.size() && std::ranges::contains(kInertKeywords, arguments.keywords[i])) continue;
    if (index < positional || index == parameters.size()) return std::nullopt;
    bound[index] = arguments.values[positional + i];
  }
  for (size_t i = 0; i < bound.size(); ++i) {
    if (bound[i].is(Kind::Unset) || !fits(parameters[i], bound[i])) return std::nullopt;
  }
  return bound;
}

const OperatorTable& operators() {
  // Only the names count: a program is lowered by its machine, not by the driver.
  static const std::vector<Translator> listed = [] {
    std::vector<Translator> rows;
    for (const auto& [name, overloads] : table()) rows.push_back({name});
    for (const std::string_view name : kLanguage) rows.push_back({name});
    return rows;
  }();
  static const OperatorTable names({listed},
                                   [](std::string_view name) { return std::ranges::contains(kInertKeywords, name); });
  return names;
}

}  // namespace netgraft::torch
