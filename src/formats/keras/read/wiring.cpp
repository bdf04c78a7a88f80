#include "formats/keras/read/wiring.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "formats/keras/read/call_arguments.hpp"
#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/lambda/lambda.hpp"
#include "formats/keras/read/masks.hpp"
#include "formats/keras/read/ops/call.hpp"
#include "formats/keras/read/recurrent_states.hpp"
#include "formats/keras/read/schedule.hpp"
#include "frontend/lowering.hpp"
#include "frontend/refusal.hpp"

namespace netgraft::keras {
namespace {

using Flows = std::vector<Flow>;

constexpr int64_t kMostOutputs = 1 << 16;
/// Shared models that nest multiply their layers.
constexpr size_t kMostCalls = 1 << 18;

/// What a call gave. Only translators know how many outputs a layer has, so a node gets them as they are asked for.
struct Results {
  Flows flows;
  Node* node = nullptr;
  /// That of every further output, and that of the second.
  Value* other_masks = nullptr;
  Value* second_mask = nullptr;
  /// Of the flows, if they are a dict.
  Strings keys;

  Flow at(int64_t index, const std::string& layer) {
    const bool can_grow = node != nullptr && node->output_count() == flows.size();
    require(index >= 0 && index < (can_grow ? kMostOutputs : std::ssize(flows)), "the layer '{}' has no output {}",
            layer, index);
    while (std::ssize(flows) <= index) {
      Value* mask = flows.size() == 1 && second_mask != nullptr ? second_mask : other_masks;
      flows.push_back({node->add_output(), std::make_shared<Value*>(mask)});
      flows.back().value->name = fmt::format("{}:{}", node->name, flows.size() - 1);
    }
    return flows[index];
  }
};

/// `layer` is an InputLayer, or the first layer of a Sequential, which may state the shape itself.
Type input_type(const Layer& layer, const Json& fallback_shape = {}) {
  const std::string name = policy_of(*layer.config);
  Type type{name.empty() || name.starts_with("mixed") ? DType::Float32 : dtype_named(name).value_or(DType::Undefined)};
  Json with_batch = layer.option("input_shape");
  if (with_batch.is_array()) with_batch.insert(with_batch.begin(), nullptr);
  const Json& stated = with_batch;
  for (const Json* shape :
       {&layer.option("batch_shape"), &layer.option("batch_input_shape"), &stated, &fallback_shape}) {
    if (!shape->is_array()) continue;
    type.shape.emplace();
    for (const Json& size : *shape) {
      require(size.is_null() || (size.is_number_integer() && size >= 0), "the input '{}' has the size {}", layer.name,
              size.dump());
      type.shape->push_back(size.is_null() ? Dim::unknown() : Dim(size.get<int64_t>()));
    }
    break;
  }
  return type;
}

/// The layer's own call and all those inside it. Counting first makes a refusal quick.
size_t checked_call_count(const Layer& layer, int version) {
  std::map<const Layer*, size_t> times;
  if (layer.kind == Layer::Kind::Functional) {
    const Schedule schedule(layer, version);
    for (const size_t index : schedule.order()) ++times[schedule.calls[index].layer];
  } else {
    for (const Layer& part : layer.parts) times[&part] = 1;
  }
  size_t total = 1;
  for (const auto& [part, count] : times) total += count * checked_call_count(*part, version);
  require(total <= kMostCalls, "the model has more than {} layers", kMostCalls);
  return total;
}

class Wiring {
 public:
  Wiring(Graph& graph, const WiringSettings& settings)
      : graph_(graph), settings_(settings), version_(settings.version), states_(graph, settings.freezes_state) {}

  std::vector<State> add_root(const Layer& model) {
    Flows inputs;
    Strings output_names{model.parts.back().name};
    if (model.kind == Layer::Kind::Sequential) {
      const Layer& first = model.parts.front();
      inputs.push_back(add_input(first, first.is("InputLayer") ? first.name : first.name + "_input",
                                 model.option("build_input_shape")));
    } else {
      const Schedule schedule(model, version_);
      for (const Reference& input : schedule.inputs) {
        inputs.push_back(add_input(*schedule.calls[schedule.find(input)].layer, input.layer));
      }
      output_names.clear();
      for (const Reference& output : schedule.outputs) output_names.push_back(output.layer);
    }
    const Flows outputs = run_model(model, {inputs}, "", Phase::Inference).flows;
    std::set<std::string> taken;
    for (const Flow& input : inputs) taken.insert(input.value->name);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& stem = output_names[std::min(i, output_names.size() - 1)];
      std::string name = stem;
      for (int count = 1; !taken.insert(name).second; ++count) name = fmt::format("{}_{}", stem, count);
      graph_.add_output(outputs[i].value, {.name = name});
    }
    return states_.publish();
  }

 private:
  Flow add_input(const Layer& layer, const std::string& name, const Json& fallback_shape = {}) {
    require(layer.option("sparse") != true && layer.option("ragged") != true,
            "the input '{}' is sparse or ragged, which ONNX can't express; build the model on a dense one", name);
    const bool is_nested = layer.is_model() && !layer.parts.empty();
    if (is_nested) return add_input(layer.parts.front(), name, fallback_shape);
    return {graph_.add_input(name, input_type(layer, fallback_shape))};
  }

  /// A nested model converts what it is given to the type and rank of its input.
  Flow enter(const Layer& input_layer, const Flow& given, const std::string& scope) {
    if (scope.empty()) return given;
    const Type type = input_type(input_layer);
    Arguments arguments;
    arguments.set("0", given);
    if (type.is_known()) arguments.attributes.set({"dtype", std::string(name_of(type.dtype))});
    if (type.shape) arguments.attributes.set({"rank", type.shape->size()});
    Value* converted = arguments.add_node(graph_, "InputLayer", scope + input_layer.name, version_).output();
    // Keras 3 puts the mask back on a tensor that it has converted.
    return version_ >= 3 ? Flow{converted, given.mask} : with_mask_if_unchanged(graph_, given, converted, version_);
  }

  Results run_model(const Layer& model, const Results& inputs, const std::string& scope, Phase phase) {
    if (model.kind == Layer::Kind::Sequential) return run_sequence(model, inputs, scope, phase);
    return run_graph(model, inputs.flows, scope, phase);
  }

  Results run_sequence(const Layer& model, Results passed, const std::string& scope, Phase phase) {
    for (const Layer& layer : model.parts) {
      Flows& flows = passed.flows;
      if (layer.is("InputLayer")) {
        require(flows.size() == 1, "'{}' takes one input, but gets {}", model.name, flows.size());
        passed = {{enter(layer, flows[0], scope)}};
        continue;
      }
      Arguments arguments;
      arguments.input_keys = passed.keys;
      arguments.phase = phase;
      for (size_t i = 0; i < flows.size(); ++i) arguments.set(flows.size() == 1 ? "0" : item_name("0", i), flows[i]);
      const bool keeps_both = layer.is("Bidirectional") && layer.option("merge_mode").is_null();
      require(!keeps_both && member(layer.unwrapped_config(), "return_state") != true,
              "the layer '{}' has several outputs, which a Sequential can't pass on", layer.name);
      passed = call(layer, std::move(arguments), scope + layer.name);
      // The others are a stateful layer's states.
      if (member(layer.unwrapped_config(), "stateful") == true) passed.flows.resize(1);
      if (layer.class_name == "Lambda") passed.node->attributes.set({kGivesOneTensor, true});
    }
    return {.flows = passed.flows, .keys = passed.keys};
  }

  Results run_graph(const Layer& model, const Flows& inputs, const std::string& scope, Phase phase) {
    const Schedule schedule(model, version_);
    require(inputs.size() == schedule.inputs.size(), "'{}' takes {} inputs, but gets {}", model.name,
            schedule.inputs.size(), inputs.size());
    std::vector<Results> results(schedule.calls.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t index = schedule.find(schedule.inputs[i]);
      results[index].flows = {enter(*schedule.calls[index].layer, inputs[i], scope)};
    }
    const auto resolve = [&](const Reference& from) {
      return results[schedule.find(from)].at(from.output, from.layer);
    };
    for (const size_t index : schedule.order()) {
      const auto& [layer, number, given] = schedule.calls[index];
      const std::string name = scope + layer->name + (number == 0 ? "" : fmt::format("@{}", number));
      results[index] = call(*layer, read_call(*layer, given, resolve, phase, version_), name);
    }
    Results outputs{.keys = keys_of(model.option("output_layers"))};
    for (const Reference& output : schedule.outputs) outputs.flows.push_back(resolve(output));
    return outputs;
  }

  Results call(const Layer& layer, Arguments arguments, const std::string& name) {
    if (arguments.phase != Phase::Inference && has_training_behavior(layer)) {
      require(layer.is("BatchNormalization") && arguments.phase == Phase::Training,
              "the layer '{}' is called with {}, so it doesn't do what it does in inference; build the model without "
              "that",
              name, arguments.phase == Phase::Training ? "training=True" : "a tensor for `training`");
      arguments.attributes.set({"training", true});
    }
    if (layer.is_model()) return call_model(layer, arguments, name);
    // The kernel is normalised in training, and stored that way.
    if (layer.is("SpectralNormalization")) return call(layer.parts[0], std::move(arguments), name);
    if (layer.is("TimeDistributed")) return distribute(layer, arguments, name);
    if (layer.kind == Layer::Kind::Custom) return call_custom(layer, std::move(arguments), name);
    if (layer.kind == Layer::Kind::Operator) {
      const bool is_wrapper = !layer.op.starts_with("ops.");
      for (const auto& [key, value] : layer.config->items()) {
        const bool is_of_wrapper = key == "trainable" || key == "dtype" || key == "function";
        if (key != "name" && !(is_wrapper && is_of_wrapper)) arguments.add(key, value);
      }
      if (operators().find(layer.op) != nullptr) arguments.insist_on_operands();
      Node& node = arguments.add_node(graph_, layer.op, name, version_);
      std::vector<Flow> inputs = arguments.items("0");
      if (inputs.empty()) inputs = arguments.items("x");
      if (inputs.empty() || !may_return_its_input(layer)) return {{{node.output()}}, &node};
      return {{with_mask_if_unchanged(graph_, inputs[0], node.output(), version_)}, &node};
    }
    attach_masks(layer, arguments, version_);
    const Values states = states_.feed(layer, name, arguments);
    arguments.insist_on_operands();
    Node& node = add_layer_node(layer, arguments, name);
    if (const std::string reason = why_refused(layer); !reason.empty()) refuse_later(node, reason);
    Results results{{first_result(layer, arguments, node, version_)}, &node};
    if (layer.is("Bidirectional") && layer.option("merge_mode").is_null()) results.second_mask = *results.flows[0].mask;
    // The final states follow the sequences.
    const size_t first_state = layer.is("Bidirectional") && layer.option("merge_mode").is_null() ? 2 : 1;
    for (size_t i = 0; i < states.size(); ++i) states_.feed_back(states[i], results.at(first_state + i, name).value);
    return results;
  }

  Node& add_layer_node(const Layer& layer, Arguments& arguments, const std::string& name) {
    if (layer.class_name == "Lambda") {
      arguments.add_options(layer.option("arguments"));
    } else if (layer.config->is_object()) {
      Json options = *layer.config;
      // A first layer may keep it, beside the input that was made from it.
      if (layer.kind == Layer::Kind::Standard) options.erase("input_shape");
      arguments.add_options(options);
    }
    for (size_t i = 0; i < layer.weights.size(); ++i) arguments.set(item_name(kWeight, i), {layer.weights[i]});
    return arguments.add_node(graph_, layer.op, name, version_);
  }

  static std::string why_refused(const Layer& layer) {
    if (policy_of(*layer.config).contains("_from_") || !layer.option("quantization_config").is_null()) {
      return "its weights are quantised; save the model before model.quantize(), and quantise the ONNX file instead";
    }
    if (layer.option("lora_rank").is_number() && layer.option("lora_rank") != 0) {
      return fmt::format("it has LoRA weights; build the model without LoRA and load its weights into that, or {}",
                         kHowToExport);
    }
    return "";
  }

  Results call_model(const Layer& model, const Arguments& arguments, const std::string& name) {
    Results inputs{.flows = arguments.items("0"), .keys = arguments.input_keys};
    if (const auto places = places_by_name(model, inputs.keys, version_); !places.empty()) {
      Flows ordered;
      for (const size_t place : places) ordered.push_back(inputs.flows.at(place));
      inputs = {ordered};
    }
    const auto mask_count = static_cast<size_t>(arguments.attributes.integer(std::string("mask") + kLengthSuffix, 0));
    for (size_t i = 0; i < std::min(mask_count, inputs.flows.size()); ++i) {
      // In Keras 2 a None among the masks takes the tensor's own off.
      Value* mask = arguments.find(item_name("mask", i)).value;
      if (mask != nullptr || version_ == 2) *inputs.flows[i].mask = mask;
    }
    Results outputs = run_model(model, inputs, name + '/', arguments.phase);
    for (size_t i = 0; i < outputs.flows.size(); ++i) {
      Value* output = outputs.flows[i].value;
      if (output->name.starts_with(name + '/')) output->name = i == 0 ? name : fmt::format("{}:{}", name, i);
    }
    return outputs;
  }

  /// The wrapped layer is the node's region. That takes the operands, and gives the result and perhaps its mask.
  Results distribute(const Layer& layer, const Arguments& given, const std::string& name) {
    const Flows inputs = given.items("0");
    require(!inputs.empty(), "the layer '{}' has no input", name);
    Value* mask = given.find("mask").value != nullptr ? given.find("mask").value : *inputs[0].mask;
    Arguments outer;
    for (size_t i = 0; i < inputs.size(); ++i) outer.set(item_name("0", i), inputs[i]);
    outer.set("mask", {mask});
    Node& node = outer.add_node(graph_, layer.op, name, version_);
    Graph& body = node.add_region("layer");
    Arguments inner;
    inner.input_keys = given.input_keys;
    inner.phase = given.phase;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inner.set(inputs.size() == 1 ? "0" : item_name("0", i), {body.add_input(name + "/step", {})});
    }
    if (mask != nullptr) *inner.operands[0].second.mask = body.add_input(name + "/mask", {});
    const Layer& wrapped = layer.parts[0];
    const Flow result = Wiring(body, settings_).call(wrapped, inner, name + '/' + wrapped.name).at(0, name);
    body.add_output(result.value);
    if (version_ == 2 && *result.mask != nullptr) body.add_output(*result.mask);
    if (version_ == 2 && (*result.mask != nullptr || mask != nullptr)) mask = node.add_output();
    return {{{node.output(), std::make_shared<Value*>(mask)}}};
  }

  /// The operands are the call's tensors, then the weights, and last the first input's mask, if it has one.
  Results call_custom(const Layer& layer, Arguments arguments, const std::string& name) {
    const Flows inputs = arguments.items("0");
    const bool is_lambda = layer.class_name == "Lambda";
    Value* mask = arguments.find("mask").value;
    if (mask == nullptr && !inputs.empty()) mask = *inputs[0].mask;
    arguments.set("mask", {});
    Flows masked;
    for (auto& [operand, flow] : arguments.operands) {
      Arguments cast;
      cast.set("0", flow);
      cast.attributes.set({kPolicy, policy_of(*layer.config)});
      flow.value = cast.add_node(graph_, "Identity", fmt::format("{}/{}", name, operand), version_).output();
      if (*flow.mask != nullptr) masked.push_back(flow);
    }
    Node& node = add_layer_node(layer, arguments, name);
    if (mask != nullptr) node.set_input(node.inputs().size(), mask);
    const bool has_own_mask = is_lambda ? !layer.option("mask").is_null() : !masked.empty();
    if (is_lambda) attach_function(node, layer, settings_.release);
    if (!has_own_mask && masked.empty()) return {{{node.output()}}, &node};
    Node& placeholder = Arguments().add_node(graph_, "Identity", name + ":mask", version_);
    refuse_later(placeholder, fmt::format("a later layer needs the mask of '{}', which only its code can give; {}",
                                          name, kHowToExport));
    Value* unknown = placeholder.output();
    if (has_own_mask || masked.size() > 1)
      return {{{node.output(), std::make_shared<Value*>(unknown)}}, &node, unknown};
    // A Lambda that returns its very input passes that one's mask on.
    return {{with_mask_if_unchanged(graph_, masked[0], node.output(), version_)}, &node, unknown};
  }

  Graph& graph_;
  const WiringSettings& settings_;
  int version_;
  RecurrentStates states_;
};

}  // namespace

std::vector<State> wire(const Layer& model, const WiringSettings& settings, Graph& graph) {
  require(!model.parts.empty(), "the model has no layers");
  checked_call_count(model, settings.version);
  return Wiring(graph, settings).add_root(model);
}

}  // namespace netgraft::keras
