#include "formats/tensorrt/interface.hpp"

#include <nlohmann/json.hpp>

#include "inspect/json.hpp"

namespace netgraft::tensorrt {
namespace {

Type type_from(const Json& tensor) {
  Type type{dtype_named(tensor.at("dtype").get<std::string>()).value_or(DType::Undefined)};
  if (tensor.at("shape").is_null()) return type;
  type.shape.emplace();
  for (const int64_t size : tensor["shape"].get<Ints>()) type.shape->push_back(size < 0 ? Dim::unknown() : Dim(size));
  return type;
}

}  // namespace

NamedTypes interface_from(const Json& tensors) {
  NamedTypes interface;
  for (const Json& tensor : tensors) interface.emplace_back(tensor.at("name").get<std::string>(), type_from(tensor));
  return interface;
}

}  // namespace netgraft::tensorrt
