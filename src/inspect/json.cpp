#include "inspect/json.hpp"

#include <nlohmann/json.hpp>

namespace netgraft {

std::string json_text(const Json& value) { return value.dump(2, ' ', false, Json::error_handler_t::replace); }

Json tensor_json(const std::string& name, const Type& type) {
  Json shape = type.shape ? Json::array() : Json();
  for (const Dim size : type.shape.value_or(Shape())) {
    shape.push_back(size.is_constant() ? Json(size.value()) : size.is_named() ? Json(size.to_string()) : Json());
  }
  return {{"name", name}, {"dtype", name_of(type.dtype)}, {"shape", shape}};
}

Json unsupported_json(const std::vector<UnsupportedOperator>& operators) {
  Json list = Json::array();
  for (const auto& [op, count, example, skeleton, obstacle] : operators) {
    list.push_back({{"op", op}, {"count", count}, {"example", example}, {"skeleton", skeleton}});
    if (!obstacle.empty()) list.back()["obstacle"] = obstacle;
  }
  return list;
}

}  // namespace netgraft
