#include "formats/torch/read/exported_schema.hpp"

#include <map>

#include "support/text.hpp"

namespace netgraft::torch {
namespace {

constexpr int64_t kNewestSchema = 8;
constexpr int64_t kNewestOperators = 10;
constexpr std::string_view kAdvice = "export the model with an earlier PyTorch, or update netgraft";

struct Record {
  std::string_view name;
  /// "name" for a plain value, "name:record" for one record or a list of them, and "name:*record" for a dict of them.
  std::string_view fields;
};

/// Those of schemas 5 to 8.20. Where the result doesn't depend on a field, the comment says why.
constexpr auto kRecords = std::to_array<Record>({
    // The verifiers and the dialect only narrow down which operators may occur.
    {"program",
     "graph_module:module opset_version range_constraints:*range schema_version:version guards_code "
     "torch_version verifiers dialect"},
    {"version", "major minor"},
    {"range", "min_val max_val"},
    // Metadata holds stack traces and the user's notes.
    {"module", "graph:graph signature:signature module_call_graph:call treespec_namedtuple_fields:*tuple metadata"},
    {"tuple", "field_names"},
    {"call", "fqn signature:call_signature"},
    {"call_signature", "inputs:argument outputs:argument in_spec out_spec forward_arg_names"},
    // Nodes compute the symbolic numbers, and results are flattened whether or not they come in a tuple.
    {"graph",
     "inputs:argument outputs:argument nodes:node tensor_values:*tensor sym_int_values:*number "
     "sym_bool_values:*number sym_float_values:*number custom_obj_values:*object is_single_tensor_return"},
    {"node", "name target inputs:operand outputs:argument metadata is_hop_single_tensor_return"},
    // Operands are bound by name, so it doesn't matter which were passed by position.
    {"operand", "name arg:argument kind"},
    {"argument",
     "as_tensor:name as_tensors:name as_optional_tensor:argument as_optional_tensors:argument "
     "as_sym_int:argument as_sym_ints:argument as_sym_bool:argument as_sym_bools:argument "
     "as_sym_float:argument as_sym_floats:argument as_device:device as_graph:subgraph as_custom_obj:object"},
    {"name", "name"},
    {"subgraph", "name graph:graph"},
    {"object", "name class_fqn"},
    {"device", "type index"},
    {"tensor", "dtype sizes:number strides:number storage_offset:number layout device:device requires_grad"},
    {"number", "as_int as_bool as_float as_expr:expression"},
    {"expression", "expr_str hint:number"},
    {"signature", "input_specs:input output_specs:output"},
    {"input",
     "user_input:user parameter:parameter buffer:buffer tensor_constant:constant custom_obj:custom token:token "
     "constant_input:baked"},
    {"output",
     "user_output:user buffer_mutation:buffer parameter_mutation:parameter user_input_mutation:of_input "
     "token:token loss_output:token gradient_to_parameter:parameter gradient_to_user_input:of_input"},
    {"user", "arg:argument"},
    {"parameter", "arg:name parameter_name"},
    // A buffer that doesn't persist is stored with the constants.
    {"buffer", "arg:name buffer_name persistent"},
    {"constant", "arg:name tensor_constant_name"},
    {"custom", "arg:object custom_obj_name"},
    {"token", "arg:name"},
    {"of_input", "arg:name user_input_name"},
    // The nodes have this value in them.
    {"baked", "name value"},
    {"weights", "config:*payload"},
    {"payload", "path_name use_pickle tensor_meta:tensor is_param"},
});

struct Field {
  /// Empty for a plain value.
  std::string_view record;
  bool is_dict = false;
};
using Fields = std::map<std::string_view, Field>;

const Fields& fields_of(std::string_view record) {
  static const auto records = [] {
    std::map<std::string_view, Fields> parsed;
    for (const auto& [name, fields] : kRecords) {
      for (const std::string_view field : split(fields, ' ')) {
        const auto parts = split(field, ':');
        const std::string_view type = parts.size() > 1 ? parts[1] : "";
        parsed[name][parts[0]] = {type.starts_with('*') ? type.substr(1) : type, type.starts_with('*')};
      }
    }
    return parsed;
  }();
  return records.at(record);
}

/// A field that a later schema adds has such a default, with which old programs keep their meaning.
bool says_nothing(const Json& value) {
  if (value.is_boolean()) return !value.get<bool>();
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

/// `place` is the field that holds `value`.
void require_known(const Json& value, std::string_view record, std::string_view place) {
  if (value.is_array()) {
    for (const Json& item : value) require_known(item, record, place);
  }
  if (!value.is_object()) return;
  const Fields& fields = fields_of(record);
  for (const auto& [key, content] : value.get_ref<const Json::object_t&>()) {
    const auto field = fields.find(key);
    if (field == fields.end()) {
      // An argument is a choice of one. A kind that isn't supported is refused by the node that takes it.
      require(says_nothing(content) || (record == "argument" && value.size() == 1),
              "it has a field '{}' in {}, which netgraft doesn't know and which may change what it computes; {}", key,
              place, kAdvice);
    } else if (field->second.is_dict) {
      for (const Json& item : content) require_known(item, field->second.record, key);
    } else if (!field->second.record.empty()) {
      require_known(content, field->second.record, key);
    }
  }
}

}  // namespace

void require_known_program(const Json& program) {
  const Json version = program.value("schema_version", Json());
  const int64_t schema = version.is_object() ? version.at("major").get<int64_t>() : 0;
  require(schema <= kNewestSchema, "it has version {} of torch.export's schema, and netgraft knows those up to {}; {}",
          schema, kNewestSchema, kAdvice);
  const int64_t operators = program.value("opset_version", Json::object()).value("aten", int64_t{0});
  require(operators <= kNewestOperators,
          "it has version {} of PyTorch's operators, and netgraft knows those up to {}; {}", operators,
          kNewestOperators, kAdvice);
  require_known(program, "program", "its program");
}

void require_known_weights(const Json& config) { require_known(config, "weights", "its list of weights"); }

}  // namespace netgraft::torch
