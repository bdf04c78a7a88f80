#include "formats/torch/read/exported_upgrade.hpp"

#include <algorithm>

namespace netgraft::torch {
namespace {

/// A choice listed all its alternatives, with null for the others, and some numbers were not yet choices.
void upgrade_values(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) upgrade_values(item);
  if (!value.is_object()) return;
  std::erase_if(value.get_ref<Json::object_t&>(),
                [](const auto& entry) { return entry.second.is_null() && entry.first != "signature"; });
  if (value.contains("hint") && value["hint"].is_number()) value["hint"] = Json{{"as_int", value["hint"]}};
  if (value.size() == 1 && value.contains("meta") && value["meta"].contains("dtype")) value = Json(value["meta"]);
}

Json spec_of(const char* kind, Json fields) { return Json{{kind, std::move(fields)}}; }

/// PyTorch 2.1 has a table for each kind of input and output.
void upgrade_signature(Json& module) {
  const Json old = module.at("signature");
  require(!old.contains("backward_signature"), "its program has a loss and gradients, which are not supported");
  Json inputs = Json::array();
  for (const Json& argument : module.at("graph").at("inputs")) {
    const std::string name = name_in(argument);
    if (old.at("inputs_to_parameters").contains(name)) {
      inputs.push_back(spec_of("parameter", {{"parameter_name", old["inputs_to_parameters"][name]}}));
    } else if (old.at("inputs_to_buffers").contains(name)) {
      inputs.push_back(spec_of("buffer", {{"buffer_name", old["inputs_to_buffers"][name]}}));
    } else {
      inputs.push_back(spec_of("user_input", {{"arg", argument}}));
    }
  }
  Json outputs = Json::array();
  const Json& results = module.at("graph").at("outputs");
  const Json& mutations = old.at("buffers_to_mutate");
  for (const Json& argument : results) {
    // The new values of buffers come first.
    outputs.push_back(outputs.size() < mutations.size()
                          ? spec_of("buffer_mutation", {{"buffer_name", mutations.at(name_in(argument))}})
                          : spec_of("user_output", {{"arg", argument}}));
  }
  module["signature"] = {{"input_specs", inputs}, {"output_specs", outputs}};
  module["module_call_graph"] = Json::array({Json{{"signature", module.at("call_spec")}}});
  module.erase("call_spec");
}

}  // namespace

void upgrade_program(Json& program) {
  if (!program.value("schema_version", Json()).is_number()) return;
  upgrade_values(program);
  if (program.at("graph_module").contains("call_spec")) upgrade_signature(program["graph_module"]);
}

}  // namespace netgraft::torch
