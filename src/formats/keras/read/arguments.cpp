#include "formats/keras/read/arguments.hpp"

#include <algorithm>

#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras {
namespace {

constexpr std::string_view kConstant = "_CONSTANT_VALUE";

void collect_references(const Json& value, std::vector<Reference>& found) {
  if (auto reference = reference_in(value)) {
    found.push_back(std::move(*reference));
  } else if (value.is_structured()) {
    for (const Json& item : value) collect_references(item, found);
  }
}

/// Keras 2 writes [layer, call, output, keywords] for each leaf of the first argument, with the same keywords in all.
Json first_argument(const Json& value, Json& keywords) {
  if (value.is_array() && value.size() >= 3 && value[0].is_string()) {
    if (value.size() > 3 && value[3].is_object()) keywords = value[3];
    return value[0] == kConstant ? value[2] : Json::array({value[0], value[1], value[2]});
  }
  Json nested = value;
  if (nested.is_structured()) {
    for (Json& item : nested) item = first_argument(item, keywords);
  }
  return nested;
}

/// Keras 3 states it for each tensor. It serves where the model is cut.
Type stated_tensor_type(const Json& config) {
  const Json& sizes = member(config, "shape");
  const auto is_size = [](const Json& size) { return size.is_null() || (size.is_number_integer() && size >= 0); };
  if (!sizes.is_array() || !std::ranges::all_of(sizes, is_size)) return {};
  Shape shape;
  for (const Json& size : sizes) shape.push_back(size.is_null() ? Dim::unknown() : Dim(size.get<int64_t>()));
  return {dtype_named(text_member(config, "dtype")).value_or(DType::Undefined), shape};
}

/// The numbers of a rectangular nest of lists.
class Numbers {
 public:
  explicit Numbers(const Json& value) {
    for (const Json* level = &value; level->is_array(); level = &level->front()) {
      shape.push_back(std::ssize(*level));
      if (level->empty()) break;
    }
    is_valid = collect(value, 0);
  }

  Tensor tensor(DType dtype) const {
    return has_reals ? Tensor::of_reals(dtype, shape, reals) : Tensor::of_ints(dtype, shape, ints);
  }

  Ints shape;
  Ints ints;
  Reals reals;
  bool has_reals = false;
  bool is_valid = false;

 private:
  bool collect(const Json& value, size_t depth) {
    if (depth < shape.size()) {
      return value.is_array() && std::ssize(value) == shape[depth] &&
             std::ranges::all_of(value, [&](const Json& item) { return collect(item, depth + 1); });
    }
    if (!value.is_number() && !value.is_boolean()) return false;
    has_reals = has_reals || value.is_number_float();
    ints.push_back(value.is_boolean()        ? int64_t{value.get<bool>()}
                   : value.is_number_float() ? 0
                                             : value.get<int64_t>());
    reals.push_back(value.is_number_float() ? value.get<double>() : static_cast<double>(ints.back()));
    return true;
  }
};

}  // namespace

std::optional<Reference> reference_in(const Json& value) {
  const Json& list =
      member(value, "class_name") == "__keras_tensor__" ? member(member(value, "config"), "keras_history") : value;
  if (!list.is_array() || list.size() != 3 || !list[0].is_string() || !list[1].is_number_integer() ||
      !list[2].is_number_integer()) {
    return std::nullopt;
  }
  return Reference{list[0].get<std::string>(), list[1].get<int64_t>(), list[2].get<int64_t>()};
}

std::vector<Reference> references_in(const Json& value) {
  std::vector<Reference> found;
  collect_references(value, found);
  return found;
}

Json arguments_of(const Json& call, const Layer& layer) {
  Json arguments = Json::object();
  if (member(call, "args").is_array() && member(call, "kwargs").is_object()) {
    arguments = call["kwargs"];
    for (size_t i = 0; i < call["args"].size(); ++i) arguments[std::to_string(i)] = call["args"][i];
    return arguments;
  }
  const Json first = first_argument(call, arguments);
  // Layers get a lone tensor wrapped in a list, but TensorFlow's functions get what they were given.
  const bool is_wrapped = first.is_array() && first.size() == 1 && layer.kind != Layer::Kind::Operator;
  arguments["0"] = is_wrapped ? first[0] : first;
  return arguments;
}

std::string policy_of(const Json& config) {
  const Json& policy = member(config, "dtype");
  if (!policy.is_object()) return text_member(config, "dtype");
  const Json& details = member(policy, "config");
  if (details.contains("mode")) return text_member(details, "mode") + "_from_" + text_member(details, "source_name");
  return details.contains("name") ? text_member(details, "name") : text_member(policy, "class_name");
}

void Arguments::add_options(const Json& config, const std::string& prefix) {
  for (const auto& [key, value] : config.items()) {
    const bool is_for_training = key.ends_with("initializer") || key.ends_with("regularizer") ||
                                 key.ends_with("constraint") || key == "trainable" || key == "name";
    if (is_for_training || key == "batch_input_shape") continue;
    if (key != "dtype") {
      add(prefix + key, value);
    } else if (!value.is_null()) {
      attributes.set({prefix + kPolicy, policy_of(config)});
    }
  }
}

void Arguments::add(const std::string& name, const Json& value) {
  if (value.is_null()) return;
  if (const auto reference = resolve_ ? reference_in(value) : std::nullopt) {
    const Flow flow = resolve_(*reference);
    if (!flow.value->is_input() && !flow.value->has_rank())
      flow.value->type = stated_tensor_type(member(value, "config"));
    return set(name, flow);
  }
  if (value.is_string()) return attributes.set({name, value.get<std::string>()});
  if (value.is_object()) return add_object(name, value);
  // Where a bool is an operand and not a switch, it keeps its type.
  if (value.is_boolean() && name.size() == 1) return attributes.set({name, Tensor::scalar(DType::Bool, value == true)});
  if (value.is_array() && !value.empty() && std::ranges::all_of(value, &Json::is_string)) {
    return attributes.set({name, value.get<Strings>()});
  }
  const Numbers numbers(value);
  if (!numbers.is_valid) {
    attributes.set({name + kLengthSuffix, value.size()});
    for (size_t i = 0; i < value.size(); ++i) add(item_name(name, i), value[i]);
  } else if (numbers.shape.empty()) {
    attributes.set({name, numbers.has_reals ? AttributeValue(numbers.reals[0]) : AttributeValue(numbers.ints[0])});
  } else if (numbers.shape.size() == 1) {
    attributes.set({name, numbers.has_reals ? AttributeValue(numbers.reals) : AttributeValue(numbers.ints)});
  } else {
    attributes.set({name, numbers.tensor(numbers.has_reals ? DType::Float64 : DType::Int64)});
  }
}

void Arguments::add_object(const std::string& name, const Json& value) {
  const std::string type = text_member(value, "class_name");
  const Json& config = member(value, "config");
  if (type == "__numpy__" || type == "__tensor__") {
    const Numbers numbers(member(config, "value"));
    const auto dtype = dtype_named(text_member(config, "dtype"));
    require(numbers.is_valid && dtype && is_arithmetic(*dtype), "the array '{}' is not one of numbers", name);
    attributes.set({name, numbers.tensor(*dtype)});
  } else if (config.is_string()) {
    // A function of the user's may have the name of one of Keras's.
    attributes.set({name, (is_from_keras(value) ? "" : "custom ") + config.get<std::string>()});
  } else if (!type.empty()) {
    attributes.set({name, (is_from_keras(value) ? "" : "custom ") + type});
    if (type != "__slice__" && config.is_object()) return add_options(config, name + '.');
    for (const auto& [key, item] : config.items()) add(fmt::format("{}.{}", name, key), item);
  } else {
    if (value.contains("start") && value.contains("stop")) attributes.set({name, std::string("__slice__")});
    for (const auto& [key, item] : value.items()) add(fmt::format("{}.{}", name, key), item);
  }
}

void Arguments::set(const std::string& name, const Flow& flow) {
  const auto found = std::ranges::find(operands, name, &decltype(operands)::value_type::first);
  if (found == operands.end()) {
    if (flow.value != nullptr) operands.emplace_back(name, flow);
  } else if (flow.value != nullptr) {
    found->second = flow;
  } else {
    operands.erase(found);
  }
}

Flow Arguments::find(const std::string& name) const {
  const auto found = std::ranges::find(operands, name, &decltype(operands)::value_type::first);
  return found != operands.end() ? found->second : Flow();
}

std::vector<Flow> Arguments::items(const std::string& name) const {
  std::vector<Flow> flows;
  for (const auto& [operand, flow] : operands) {
    if (operand == name || operand.starts_with(name + '.')) flows.push_back(flow);
  }
  return flows;
}

void Arguments::insist_on_operands() {
  for (const auto& [name, flow] : operands) {
    if (!name.starts_with('0') && !name.starts_with("mask")) attributes.set({name + kTensorSuffix, flow.value->name});
  }
}

Node& Arguments::add_node(Graph& graph, const std::string& op, const std::string& name, int version) const {
  Strings names;
  Values inputs;
  for (const auto& [operand, flow] : operands) {
    names.push_back(operand);
    inputs.push_back(flow.value);
  }
  Node& node = *graph.add_node(op, inputs);
  node.domain = "keras";
  node.name = node.output()->name = name;
  node.attributes = attributes;
  node.attributes.set({kOperandNames, names});
  node.attributes.set({kVersion, version});
  return node;
}

}  // namespace netgraft::keras
