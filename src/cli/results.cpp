#include "cli/results.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/common_flags.hpp"
#include "cli/compare_flags.hpp"
#include "cli/json.hpp"
#include "lowering/conditions.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::cli {

void print_json(const Json& value) { fmt::println("{}", value.dump(2, ' ', false, Json::error_handler_t::replace)); }

Json tensor_json(const std::string& name, const Type& type) {
  Json shape = type.shape ? Json::array() : Json();
  for (const Dim size : type.shape.value_or(Shape())) {
    shape.push_back(size.is_constant() ? Json(size.value()) : size.is_named() ? Json(size.to_string()) : Json());
  }
  return {{"name", name}, {"dtype", name_of(type.dtype)}, {"shape", shape}};
}

Json unsupported_json(const std::vector<UnsupportedOperator>& operators) {
  Json list = Json::array();
  for (const auto& [op, count, example, skeleton] : operators)
    list.push_back({{"op", op}, {"count", count}, {"example", example}, {"skeleton", skeleton}});
  return list;
}

void print_conversion(const Conversion& conversion) {
  const Graph& graph = *conversion.model.graph;
  Json inputs = Json::array();
  Json outputs = Json::array();
  std::string lines;
  for (const Value* input : graph.inputs()) {
    if (input->default_value) continue;
    inputs.push_back(tensor_json(input->name, input->type));
    lines += fmt::format("  input   {}: {}\n", input->name, input->type.to_string());
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const GraphOutput& output = graph.output_info(i);
    outputs.push_back(tensor_json(output.name, output.declared));
    lines += fmt::format("  output  {}: {}\n", output.name, output.declared.to_string());
  }
  const Strings conditions = recorded_conditions(conversion.model);
  for (const std::string& condition : conditions) lines += fmt::format("  needs   {}\n", condition);
  const size_t nodes = graph.all_nodes().size();
  if (wants_json()) {
    Json missing_kernels = Json::array();
    for (const auto& [op, dtype, count, example] : conversion.missing_kernels)
      missing_kernels.push_back({{"op", op}, {"dtype", name_of(dtype)}, {"count", count}, {"example", example}});
    print_json({{"output", conversion.output.string()},
                {"source_format", conversion.source_format},
                {"target_format", conversion.is_paddle ? "paddle" : "onnx"},
                {"opset", conversion.is_paddle ? Json() : Json(conversion.model.opset())},
                {"nodes", nodes},
                {"bytes", conversion.bytes},
                {"inputs", inputs},
                {"outputs", outputs},
                {"valid_onnx", conversion.is_paddle ? Json() : Json(conversion.objections.empty())},
                {"conditions", conditions},
                {"missing_cpu_kernels", missing_kernels},
                {"values_compared", conversion.comparison != nullptr},
                {"check", conversion.comparison != nullptr ? comparison_json(*conversion.comparison) : Json()}});
    return;
  }
  if (!conversion.objections.empty())
    lines += fmt::format("  ONNX's checker rejects the file: {}.\n", fmt::join(conversion.objections, "; "));
  lines += describe(conversion.missing_kernels);
  const bool is_valid_onnx = !conversion.is_paddle && conversion.objections.empty();
  const std::string verdict =
      conversion.comparison != nullptr
          ? describe(*conversion.comparison)
          : fmt::format("  {}Its values were not compared with the source's; --check does that.\n",
                        is_valid_onnx ? "The file is valid ONNX. " : "");
  fmt::print("{}: {}, {} node{}, {}\n{}{}", conversion.output.string(),
             conversion.is_paddle ? "Paddle" : fmt::format("opset {}", conversion.model.opset()), nodes,
             nodes == 1 ? "" : "s", readable_size(conversion.bytes), printable(lines), verdict);
}

void print_names(const Strings& names) {
  if (wants_json()) return print_json(names);
  for (const std::string& name : names) fmt::println("{}", name);
}

void print_failure(std::string_view message, const std::exception& cause) {
  log::critical("{}", message);
  if (!wants_json()) return;
  Json failure{{"error", message}};
  if (const auto* unsupported = dynamic_cast<const UnsupportedOperators*>(&cause)) {
    failure["unsupported"] = unsupported_json(unsupported->operators);
  }
  print_json(failure);
}

}  // namespace netgraft::cli
