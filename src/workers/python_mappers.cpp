#include "workers/python_mappers.hpp"

#include <absl/strings/escaping.h>

#include <nlohmann/json.hpp>

#include "frontend/user_operators.hpp"
#include "inspect/json.hpp"
#include "onnx/functions.hpp"
#include "platform/process.hpp"

namespace netgraft {
namespace {

Json ask(const LineChannel& python, const Json& question) {
  const std::string answer = python.ask(question.dump(-1, ' ', false, Json::error_handler_t::replace));
  require(!answer.empty(), "the Python process that holds the mappers has ended");
  return Json::parse(answer);
}

/// JSON has no infinity and no NaN, so floats go as text.
Json floats_json(const Reals& values, const Ints& shape) {
  Json texts = Json::array();
  for (const double value : values) texts.push_back(fmt::format("{}", value));
  return {{"floats", texts}, {"shape", shape}};
}

Json content_json(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return floats_json(tensor.reals(), tensor.shape());
  require(is_arithmetic(tensor.dtype()) || tensor.dtype() == DType::String, "a mapper can't read {}", tensor.dtype());
  return {{"items", tensor.dtype() == DType::String ? Json(tensor.strings()) : Json(tensor.ints())},
          {"shape", tensor.shape()}};
}

Json attribute_json(const AttributeValue& value) {
  return std::visit(
      []<typename T>(const T& content) -> Json {
        if constexpr (std::same_as<T, double>) {
          return floats_json({content}, {});
        } else if constexpr (std::same_as<T, Reals>) {
          return floats_json(content, {std::ssize(content)});
        } else if constexpr (std::same_as<T, Tensor>) {
          return content_json(content);
        } else if constexpr (std::same_as<T, OpaqueAttribute>) {
          return nullptr;
        } else {
          return content;
        }
      },
      value);
}

Json node_json(const std::string& mapper, const Node& node, const Values& inputs) {
  Json described{{"mapper", mapper},         {"op", node.op},
                 {"name", node.name},        {"inputs", Json::array()},
                 {"outputs", Json::array()}, {"attributes", Json::object()}};
  for (const Attribute& attribute : node.attributes)
    described["attributes"][attribute.name] = attribute_json(attribute.value);
  for (const Value* input : inputs) {
    Json& entry = described["inputs"].emplace_back(input != nullptr ? tensor_json(input->name, input->type) : Json());
    if (input != nullptr) entry["is_constant"] = input->known_content().has_value();
  }
  for (const Value* output : node.outputs()) {
    described["outputs"].emplace_back(tensor_json(output->name, output->type))["is_used"] = output->is_used();
  }
  return described;
}

Function definition_of(const LineChannel& python, const std::string& mapper, const Node& node, const Values& inputs) {
  Json answer = ask(python, node_json(mapper, node, inputs));
  // Weights cross over only if the mapper looks at them.
  while (answer.contains("operand")) answer = ask(python, content_json(*inputs.at(answer["operand"])->known_content()));
  require(!answer.contains("error"), "{}", answer.value("error", ""));
  std::string bytes;
  absl::Base64Unescape(answer.value("proto", ""), &bytes);
  std::vector<Function> functions =
      answer.contains("proto") ? decode_onnx_function(bytes) : parse_onnx_functions(answer.value("text", ""));
  require(functions.size() == 1, "it must return one function, not {}", functions.size());
  return std::move(functions[0]);
}

}  // namespace

std::vector<UserTranslator> python_mappers(int socket) {
  const LineChannel python(socket);
  std::vector<UserTranslator> translators;
  for (const Json& mapper : ask(python, "mappers")) {
    const std::string op = mapper["op"];
    const auto translate = [python, op](const Node& node, const Values& inputs, Builder& b, UserOperators& user) {
      return user.expand(definition_of(python, op, node, inputs), node, inputs, b);
    };
    translators.push_back({op, translate, mapper["reads_slots"]});
  }
  return translators;
}

}  // namespace netgraft
