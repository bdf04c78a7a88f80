#include "formats/keras/read/keras_1.hpp"

#include <algorithm>
#include <array>

#include <set>
#include "builder/builder.hpp"
#include "builder/slicing.hpp"
#include "formats/keras/read/keras.hpp"
#include "frontend/lowering.hpp"
#include "ir/model.hpp"
#include "platform/error.hpp"

namespace netgraft::keras {
namespace {

struct Renaming {
  const char* before;
  const char* after;
};

constexpr auto kOldClasses = std::to_array<Renaming>({
    {"AtrousConvolution1D", "Conv1D"},
    {"AtrousConvolution2D", "Conv2D"},
    {"Convolution1D", "Conv1D"},
    {"Convolution2D", "Conv2D"},
    {"Convolution3D", "Conv3D"},
    {"TimeDistributedDense", "Dense"},
});

constexpr auto kOldOptions = std::to_array<Renaming>({
    {"atrous_rate", "dilation_rate"},
    {"bias", "use_bias"},
    {"border_mode", "padding"},
    {"filter_length", "kernel_size"},
    {"inner_activation", "recurrent_activation"},
    {"input_dtype", "dtype"},
    {"length", "size"},
    {"nb_filter", "filters"},
    {"p", "rate"},
    {"pool_length", "pool_size"},
    {"sigma", "stddev"},
    {"stride", "strides"},
    {"subsample", "strides"},
    {"subsample_length", "strides"},
});

constexpr auto kMergeLayers = std::to_array<Renaming>({
    {"ave", "Average"},
    {"concat", "Concatenate"},
    {"dot", "Dot"},
    {"max", "Maximum"},
    {"mul", "Multiply"},
    {"sum", "Add"},
});

void rename_option(Json& config, const char* before, const char* after) {
  if (!config.contains(before)) return;
  config[after] = Json(config[before]);
  config.erase(before);
}

/// Other modes are left as a custom layer.
void upgrade_merge(Json& entry) {
  const Json old = entry["config"];
  const auto* found = std::ranges::find(kMergeLayers, text_member(old, "mode"), &Renaming::before);
  if (found == kMergeLayers.end()) return;
  entry["class_name"] = found->after;
  entry["config"] = {{"name", member(old, "name")}};
  if (entry["class_name"] == "Concatenate") entry["config"]["axis"] = member(old, "concat_axis");
  if (entry["class_name"] == "Dot") entry["config"]["axes"] = member(old, "dot_axes");
}

void upgrade_normalization(Json& config, std::string_view release) {
  const std::string name = text_member(config, "name");
  // Those stored the deviation under the name that later held the variance.
  require(!release.empty() && (!release.starts_with("1.0.") || release == "1.0.8"),
          "the layer '{}' is a BatchNormalization from before Keras 1.0.8, whose statistics have another meaning",
          name);
  require(member(config, "mode") == 0, "the layer '{}' has the mode {}, and only 0 is supported", name,
          member(config, "mode").dump());
  config.erase("mode");
  config["scale"] = config["center"] = true;
}

void upgrade_options(const std::string& type, Json& config) {
  for (const auto& [before, after] : kOldOptions) rename_option(config, before, after);
  if (type != "Embedding") rename_option(config, "output_dim", "units");
  if (config.contains("nb_row")) config["kernel_size"] = {config["nb_row"], config["nb_col"]};
  if (config.contains("kernel_dim1"))
    config["kernel_size"] = {config["kernel_dim1"], config["kernel_dim2"], config["kernel_dim3"]};
  if (config.contains("dim_ordering"))
    config["data_format"] = config["dim_ordering"] == "th" ? "channels_first" : "channels_last";
  for (const char* option : {"nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3", "dim_ordering", "init",
                             "inner_init", "forget_bias_init", "consume_less", "dropout_W", "dropout_U"})
    config.erase(option);
  // These restate the input's shape.
  if (type != "Embedding") config.erase("input_dim");
  config.erase("input_length");
}

/// Returns the reference to the chain's last layer.
Json append_chain(const Json& chain, Json& model) {
  require(chain.is_array() && !chain.empty(), "a Merge layer joins what is no Sequential model");
  Json inbound = Json::array();
  const Json& first = member(chain[0], "config");
  if (chain[0].value("class_name", "") == "Merge") {
    for (const Json& branch : member(first, "layers")) inbound.push_back(append_chain(member(branch, "config"), model));
  } else {
    const std::string name = text_member(first, "name") + "_input";
    const Json config{{"batch_input_shape", member(first, "batch_input_shape")},
                      {"dtype", member(first, "input_dtype")}};
    model["layers"].push_back({{"class_name", "InputLayer"}, {"name", name}, {"config", config}});
    inbound.push_back(Json::array({name, 0, 0}));
    model["input_layers"].push_back(inbound.back());
  }
  for (Json entry : chain) {
    entry["config"].erase("layers");
    entry["inbound_nodes"] = Json::array({inbound});
    inbound = Json::array({Json::array({text_member(entry["config"], "name"), 0, 0})});
    model["layers"].push_back(std::move(entry));
  }
  return inbound[0];
}

bool is_conv(const Layer& layer) { return layer.is("Conv1D") || layer.is("Conv2D") || layer.is("Conv3D"); }

/// Keras 1 has three weights for each gate. `order` gives the gates as Keras 2 joins them.
Values joined_gates(Builder& b, const Values& weights, const Ints& order) {
  const size_t per_direction = 3 * order.size();
  if (weights.size() % per_direction != 0) return weights;
  Values joined;
  for (size_t first = 0; first < weights.size(); first += per_direction) {
    for (size_t kind = 0; kind < 3; ++kind) {
      Values gates;
      for (const int64_t gate : order) gates.push_back(weights[first + (3 * gate) + kind]);
      joined.push_back(b.concat(gates, -1));
    }
  }
  return joined;
}

Value* upgraded_kernel(Builder& b, const Layer& layer, Value* kernel) {
  // Conv1D has a kernel of width 1, which early releases stored with the filters first.
  const bool is_flat = layer.is("Conv1D") && kernel->rank() == 4;
  const bool has_filters_first = is_flat
                                     ? kernel->dim(1) != 1 || layer.option("kernel_size") != kernel->dim(0).value() ||
                                           layer.option("filters") != kernel->dim(3).value()
                                     : layer.option("data_format") == "channels_first";
  if (has_filters_first && kernel->rank() > 2) {
    Ints order = axis_range(2, kernel->rank());
    order.insert(order.end(), {1, 0});
    kernel = b.transpose(kernel, order);
  }
  return is_flat ? b.squeeze(kernel, {1}) : kernel;
}

bool has_only(const Json& numbers, const auto& is_wanted) {
  return std::ranges::all_of(numbers, [&](const Json& number) { return is_wanted(number.get<int64_t>()); });
}

void collect_orderings(const Json& value, std::set<std::string>& orderings) {
  if (!value.is_structured()) return;
  if (value.contains("dim_ordering")) orderings.insert(text_member(value, "dim_ordering"));
  for (const Json& item : value) collect_orderings(item, orderings);
}

/// What holds for all layers of a file.
struct OldFile {
  std::string_view release;
  std::set<std::string> orderings;
};

void upgrade_layer(Json& model, const OldFile& file) {
  require(model.is_object() && member(model, "config").is_structured(), "a layer of the model's JSON has no config");
  Json& config = model["config"];
  if (config.is_array() && !config.empty() && member(config[0], "class_name") == "Merge") {
    Json functional = Json::object();
    const Json last = append_chain(config, functional);
    functional["output_layers"] = Json::array({last});
    config = functional;
    model["class_name"] = "Model";
  }
  const std::string type = text_member(model, "class_name");
  if (type == "Sequential" || type == "Model") {
    for (Json& layer : config.is_array() ? config : config["layers"]) upgrade_layer(layer, file);
    return;
  }
  if (type == "Merge") return upgrade_merge(model);
  if (const auto* found = std::ranges::find(kOldClasses, type, &Renaming::before); found != kOldClasses.end())
    model["class_name"] = found->after;
  if (operators().find(text_member(model, "class_name")) == nullptr) return;
  require(!type.starts_with("Locally") && !type.starts_with("ConvLSTM"), "Keras 1's {} is not supported; {}", type,
          "load the model in Keras 2.0 and save it again");
  if (type == "BatchNormalization") upgrade_normalization(config, file.release);
  if (config.contains("layer")) upgrade_layer(config["layer"], file);
  // Some layers leave their layout out, and so take the machine's default when they are loaded.
  if ((type.ends_with("2D") || type.ends_with("3D")) && !config.contains("dim_ordering")) {
    require(file.orderings.size() == 1,
            "the layer '{}' doesn't state its dim_ordering, and the other layers don't tell it",
            text_member(config, "name"));
    config["dim_ordering"] = *file.orderings.begin();
  }
  upgrade_options(type, config);
}

}  // namespace

bool has_keras_1_options(const Json& model) {
  return model.is_structured() && (model.contains("W_regularizer") || std::ranges::any_of(model, has_keras_1_options));
}

void upgrade_keras_1_config(Json& model, std::string_view release) {
  OldFile file{release};
  collect_orderings(model, file.orderings);
  upgrade_layer(model, file);
}

void upgrade_keras_1_weights(Layer& model, Graph& graph) {
  for (Layer& part : model.parts) upgrade_keras_1_weights(part, graph);
  if (model.weights.empty()) return;
  Builder b(graph, kLoweringOpset);
  const std::string cell = model.is("Bidirectional") ? text_member(model.option("layer"), "class_name") : model.op;
  // With consume_less="gpu" the gates are joined already, and a bias then stands third.
  const size_t joined_count = model.is("Bidirectional") ? 6 : 3;
  if (cell == "LSTM" && model.weights.size() > joined_count)
    model.weights = joined_gates(b, model.weights, {0, 2, 1, 3});
  if (cell == "GRU" && model.weights.size() > joined_count) model.weights = joined_gates(b, model.weights, {0, 1, 2});
  if (is_conv(model)) model.weights[0] = upgraded_kernel(b, model, model.weights[0]);
}

void convert_from_theano(Layer& model, Graph& graph) {
  for (Layer& part : model.parts) convert_from_theano(part, graph);
  if (model.kind != Layer::Kind::Standard) return;
  const bool has_no_stride = has_only(model.option("strides"), [](int64_t stride) { return stride == 1; });
  const bool is_odd = has_only(model.option("kernel_size"), [](int64_t size) { return size % 2 == 1; });
  const bool pads_alike = model.option("padding") != "same" || (is_conv(model) && has_no_stride && is_odd);
  require(
      pads_alike && (is_conv(model) || !model.op.contains("Conv")),
      "the layer '{}' was trained on Theano, which pads or convolves otherwise than TensorFlow; that is not supported",
      model.name);
  if (!is_conv(model) || model.weights.empty()) return;
  Builder b(graph, kLoweringOpset);
  model.weights[0] = flipped(b, model.weights[0], axis_range(0, model.weights[0]->rank() - 2));
}

}  // namespace netgraft::keras
