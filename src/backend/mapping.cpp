#include "backend/mapping.hpp"

#include "backend/spellings.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using MapperMap = std::map<std::string_view, const Mapper*>;

MapperMap by_operator(std::initializer_list<Mappers> families) {
  MapperMap all;
  for (const Mappers family : families) {
    for (const Mapper& mapper : family) {
      for (const std::string_view op : split(mapper.ops, ' '))
        ensure(all.emplace(op, &mapper).second, "an operator has two mappers");
    }
  }
  return all;
}

const MapperMap& shared_mappers() {
  using namespace spellings;
  static const MapperMap all =
      by_operator({control_mappers(), elementwise_mappers(), indexing_mappers(), layer_mappers(),
                   quantized_product_mappers(), recurrent_mappers(), reduction_mappers(), resize_mappers(),
                   shape_mappers(), signal_mappers(), window_mappers()});
  return all;
}

/// Runtimes have few kernels for narrower types.
DType working_type(DType dtype, Takes takes) {
  const bool is_code = dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Int16;
  if (takes == Takes::Anything || (dtype == DType::Bool && takes >= Takes::Bools) || (is_code && takes == Takes::Codes))
    return dtype;
  return is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : widely_supported(dtype);
}

Values map_widened(Mapping& c, Takes takes) {
  Values inputs = c.node.inputs();
  for (Value*& input : inputs) input = input != nullptr ? c.cast(input, working_type(input->dtype(), takes)) : nullptr;
  if (inputs == c.node.inputs()) return {};
  Values results = c.op_n(c.node.op, inputs, c.node.output_count(), c.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!c.is_wanted(i)) continue;
    results[i]->type.refine({results[i]->dtype(), c.node.output(i)->type.shape}, Dim::mark());
    results[i] = c.cast(results[i], c.node.output(i)->dtype());
  }
  return results;
}

}  // namespace

Mapping::Mapping(Node& source, const MappingRules& target_rules)
    : Builder(source.graph(), kLoweringOpset, &source),
      node(source),
      attributes(source.attributes),
      rules(target_rules) {
  origin = source.as_origin();
}

Ints Mapping::known_ints(size_t index, std::string_view what) const {
  const auto numbers = constant_ints(input(index));
  require(numbers.has_value(),
          "for {} its {} must be known when converting; if that depends on an input, fix it with --input-shapes or "
          "--set",
          rules.title, what);
  return *numbers;
}

Value* Mapping::emit_as(const Type& type, std::string_view op, Values operands, Attributes with) {
  return emit_n({type}, op, std::move(operands), std::move(with))[0];
}

Values Mapping::emit_n(const std::vector<Type>& types, std::string_view op, Values operands, Attributes with) {
  return emit_in(rules.domain, *this, types, op, std::move(operands), std::move(with));
}

Ints Mapping::reduced_axes() const {
  const auto axes = netgraft::reduced_axes(node);
  require(axes.has_value(), "for {} its axes must be known when converting", rules.title);
  return *axes;
}

Values emit_in(std::string_view domain, Builder& b, const std::vector<Type>& types, std::string_view op,
               Values operands, Attributes attributes) {
  Node& node = *b.begin(op, std::move(operands), types.size(), std::move(attributes));
  node.domain = domain;
  for (Value* output : node.outputs()) output->type = types[output->index()];
  return node.outputs();
}

Outputs spelled(Mapping& c) { return shared_mappers().at(c.node.qualified_op())->map(c); }

void replace_outputs(Node& node, const Values& results) {
  for (Value* output : node.outputs()) {
    Value* result = output->index() < results.size() ? results[output->index()] : nullptr;
    require(result != nullptr || !output->is_used(), "its output {} is not supported", output->index());
    if (!output->is_used()) continue;
    if (result->producer() != nullptr) result->type.refine(output->type, Dim::mark());
    if (result->name.empty()) result->name = output->name;
    output->replace_uses_with(result);
  }
  node.graph().erase(node);
}

MapperTable::MapperTable(const MappingRules& rules, std::initializer_list<Mappers> families)
    : rules_(rules), mappers_(by_operator(families)) {
  mappers_.insert(shared_mappers().begin(), shared_mappers().end());
}

bool MapperTable::map(Node& node) const {
  const auto found = mappers_.find(node.qualified_op());
  require(found != mappers_.end(), "it needs {}, which is not supported", node.qualified_op());
  const Mapper& mapper = *found->second;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) rules_.check_type(input);
  }
  for (const Value* output : node.outputs()) {
    if (output->is_used()) rules_.check_type(output);
  }
  Mapping c(node, rules_);
  Values results = map_widened(c, mapper.takes);
  if (results.empty() && mapper.map != nullptr) results = mapper.map(c).values;
  if (!results.empty()) replace_outputs(node, results);
  return !results.empty();
}

Refusals MapperTable::unknown_operators(const Graph& graph) const {
  Refusals refusals;
  for (const Node* node : graph.all_nodes()) {
    if (knows(*node)) continue;
    refusals.push_back({.place = node->describe(),
                        .reason = "the operator is not supported",
                        .missing_operator = node->qualified_op()});
  }
  return refusals;
}

Strings MapperTable::operators() const {
  // These are gone, or not there yet, at kLoweringOpset.
  Strings names{"Scatter", "Swish", "Upsample"};
  for (const auto& [op, mapper] : mappers_) names.emplace_back(op);
  std::ranges::sort(names);
  return names;
}

}  // namespace netgraft
