#include "formats/caffe/read/net.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "formats/caffe/read/caffe.hpp"
#include "formats/caffe/read/feeds.hpp"
#include "formats/caffe/read/layer_types.hpp"
#include "frontend/lowering.hpp"
#include "platform/error.hpp"

#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

using Kind = TextField::Kind;
using Fields = std::vector<const TextField*>;

/// The fields of a layer that are read here, and those that only steer training. Any other is a parameter.
bool is_structural(std::string_view field) {
  constexpr auto kFields = std::to_array<std::string_view>({"blob_share_mode", "blobs", "blobs_lr", "bottom", "exclude",
                                                            "include", "layer", "loss_weight", "name", "param", "phase",
                                                            "propagate_down", "top", "type", "weight_decay"});
  return std::ranges::contains(kFields, field);
}

/// Settings of a whole net with which forks choose kernels, precisions and the use of memory, or steer training.
bool is_tuning_of_a_fork(std::string_view field) {
  constexpr auto kFields = std::to_array<std::string_view>(
      {"compile_net_state", "default_backward_math", "default_backward_type", "default_conv_algos_override",
       "default_cudnn_math_override", "default_forward_math", "default_forward_type", "eltwise_mem_sharing", "engine",
       "global_grad_scale", "global_grad_scale_adaptive", "mem_param", "reduce_buckets"});
  return std::ranges::contains(kFields, field);
}

AttributeValue attribute_value(const Fields& items) {
  Ints integers;
  Reals reals;
  Strings texts;
  for (const TextField* item : items) {
    const std::string word = item->kind == Kind::Word ? lowercase(item->text) : "";
    if (word == "true" || word == "false") integers.push_back(word == "true" ? 1 : 0);
    if (item->kind == Kind::Integer) integers.push_back(item->integer);
    if (item->is_number()) reals.push_back(item->real);
    if (item->kind == Kind::String || item->kind == Kind::Word) texts.push_back(item->text);
  }
  const auto one_or_all = [](auto& list) { return list.size() == 1 ? AttributeValue(list[0]) : AttributeValue(list); };
  if (integers.size() == items.size()) return one_or_all(integers);
  if (reals.size() == items.size()) return one_or_all(reals);
  require(texts.size() == items.size(), "line {}: the values of '{}' are of different kinds", items[0]->line,
          items[0]->name);
  return one_or_all(texts);
}

/// The fields of a message by name, in the order of their first appearance.
std::vector<Fields> grouped(const TextField& message) {
  std::vector<Fields> groups;
  std::map<std::string_view, size_t> positions;
  for (const TextField& field : message.fields) {
    const auto [entry, is_new] = positions.emplace(field.name, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&field);
  }
  return groups;
}

void add_parameter(Attributes& parameters, const std::string& name, const Fields& items) {
  if (name.ends_with("filler")) return;
  if (std::ranges::any_of(items, [](const TextField* item) { return item->kind != Kind::Message; })) {
    require(!parameters.has(name), "line {}: '{}' is given twice", items[0]->line, name);
    parameters.set({name, attribute_value(items)});
    return;
  }
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string prefix = items.size() == 1 ? name : fmt::format("{}_{}", name, i);
    for (const Fields& inner : grouped(*items[i])) add_parameter(parameters, prefix + "_" + inner[0]->name, inner);
  }
}

Attributes parameters_of(const TextField& layer, std::string_view type) {
  Attributes parameters;
  for (const Fields& items : grouped(layer)) {
    const std::string& name = items[0]->name;
    if (is_structural(name) || is_foreign_block(type, name)) continue;
    if (!name.ends_with("_param")) {
      add_parameter(parameters, name, items);
      continue;
    }
    for (const Fields& inner : grouped(layer.message(name))) {
      const std::string& key = inner[0]->name;
      add_parameter(parameters, parameters.has(key) ? fmt::format("{}_{}", name, key) : key, inner);
    }
  }
  // The names of its fillers are often all that shows which fork's BN this is.
  if (type == "BN" && !parameters.has("bn_mode") && layer.message("bn_param").find("scale_filler") != nullptr) {
    parameters.set({"bn_mode", "LEARN"});
  }
  return parameters;
}

Tensor written_blob(const TextField& blob) {
  blob.require_only({"shape", "data", "diff", "double_data", "double_diff", "num", "channels", "height", "width"});
  Ints shape = blob.message("shape").integers_of("dim");
  if (blob.find("num") != nullptr) {
    shape.clear();
    for (const char* axis : {"num", "channels", "height", "width"}) shape.push_back(blob.integer_of(axis).value_or(0));
  }
  return Tensor::of_reals(DType::Float32, shape, blob.reals_of(blob.all("data").empty() ? "double_data" : "data"));
}

/// V0 keeps its name, type and parameters side by side in a message of their own.
TextField upgraded_from_v0(const TextField& connection) {
  static const std::map<std::string_view, std::string_view> renamed = {{"batchsize", "batch_size"},
                                                                       {"biasterm", "bias_term"},
                                                                       {"cropsize", "crop_size"},
                                                                       {"kernelsize", "kernel_size"},
                                                                       {"meanfile", "mean_file"}};
  TextField layer = connection;
  for (TextField field : connection.message("layer").fields) {
    if (const auto found = renamed.find(field.name); found != renamed.end()) field.name = found->second;
    layer.fields.push_back(std::move(field));
  }
  return layer;
}

bool is_training_phase(const TextField& phase) {
  const std::string word = phase.kind == Kind::Integer ? fmt::format("{}", phase.integer) : phase.text;
  const bool training = word == "TRAIN" || word == "0";
  require(training || word == "TEST" || word == "1", "line {}: 'phase' should be TRAIN or TEST", phase.line);
  return training;
}

/// Caffe loads a net for inference at level 0, whatever level the file states.
bool is_met(const TextField& rule, const Strings& stages) {
  rule.require_only({"phase", "min_level", "max_level", "stage", "not_stage"});
  const auto is_current = [&](const std::string& stage) { return std::ranges::contains(stages, stage); };
  const TextField* phase = rule.find("phase");
  return (phase == nullptr || !is_training_phase(*phase)) && rule.integer_of("min_level").value_or(0) <= 0 &&
         rule.integer_of("max_level").value_or(0) >= 0 && std::ranges::all_of(rule.texts_of("stage"), is_current) &&
         std::ranges::none_of(rule.texts_of("not_stage"), is_current);
}

bool is_included(const TextField& layer, const Strings& stages) {
  const auto holds = [&](const TextField* rule) { return is_met(*rule, stages); };
  const Fields include = layer.all("include");
  const Fields exclude = layer.all("exclude");
  require(include.empty() || exclude.empty(), "line {}: a layer may have include or exclude rules, but not both",
          layer.line);
  return include.empty() ? std::ranges::none_of(exclude, holds) : std::ranges::any_of(include, holds);
}

bool is_objective(const TextField& layer, const std::string& type) {
  if (operators().find(type) != nullptr) return false;
  return lowercase(type).contains("loss") || type.ends_with("Accuracy") || type.ends_with("Evaluate") ||
         type == "EvalDetection" || type == "HDF5Output" ||
         std::ranges::any_of(layer.reals_of("loss_weight"), [](double weight) { return weight != 0; });
}

LayerDefinition define_layer(const TextField& layer) {
  require(layer.kind == Kind::Message, "line {}: '{}' should be a message in braces", layer.line, layer.name);
  LayerDefinition defined{.name = layer.text_of("name"),
                          .type = layer.text_of("type"),
                          .line = layer.line,
                          .bottoms = layer.texts_of("bottom"),
                          .tops = layer.texts_of("top")};
  require(!defined.type.empty(), "line {}: layer '{}' has no type", layer.line, defined.name);
  if (layer.name == "layers") defined.type = upgraded_type(defined.type);
  if (defined.type == "Python") defined.type += "_" + layer.message("python_param").text_of("layer");
  defined.is_objective = is_objective(layer, defined.type);

  in_context([&] { return defined.describe(); },
             [&] {
               defined.parameters = parameters_of(layer, defined.type);
               if (const TextField* phase = layer.find("phase"); phase != nullptr && is_training_phase(*phase)) {
                 defined.parameters.set({"phase", "TRAIN"});
               }
               for (const TextField* param : layer.all("param")) {
                 defined.shared_names.push_back(param->kind == Kind::Message ? param->text_of("name") : param->text);
               }
               for (const TextField* blob : layer.all("blobs")) defined.blobs.push_back(written_blob(*blob));
               find_feeds(layer, defined);
             });
  return defined;
}

/// V0 pads in a layer of its own, which Caffe merges into the convolution or pooling after it.
void merge_padding_layers(std::vector<LayerDefinition>& layers) {
  const auto is_padding = [](const LayerDefinition& layer) { return layer.type == "padding"; };
  std::map<std::string, const LayerDefinition*> producers;
  for (LayerDefinition& layer : layers) {
    for (std::string& bottom : layer.bottoms) {
      const LayerDefinition* padding = producers[bottom];
      if (padding == nullptr || !is_padding(*padding)) continue;
      require((layer.type == "Convolution" || layer.type == "Pooling") && padding->bottoms.size() == 1,
              "{} needs one bottom, and can lead only to a convolution or a pooling", padding->describe());
      layer.parameters.set({"pad", padding->parameters.integer("pad", 0)});
      bottom = padding->bottoms[0];
    }
    for (const std::string& top : layer.tops) producers[top] = &layer;
  }
  std::erase_if(layers, is_padding);
}

/// A net that was written for training alone has no other source for its data.
void restore_data_layers(std::vector<LayerDefinition>& layers, std::vector<LayerDefinition> excluded) {
  std::set<std::string> made;
  std::set<std::string> missing;
  for (const LayerDefinition& layer : layers) {
    for (const std::string& bottom : layer.bottoms) {
      if (!made.contains(bottom)) missing.insert(bottom);
    }
    made.insert(layer.tops.begin(), layer.tops.end());
  }
  for (LayerDefinition& layer : excluded) {
    std::erase_if(layer.feeds, [&](const Feed& feed) { return missing.erase(feed.name) == 0; });
    if (layer.is_data_layer && !layer.feeds.empty()) layers.insert(layers.begin(), std::move(layer));
  }
}

}  // namespace

std::string LayerDefinition::describe() const { return fmt::format("layer '{}' ({}, line {})", name, type, line); }

Net define_net(const TextField& file) {
  constexpr auto kNetFields = std::to_array<std::string_view>(
      {"debug_info", "force_backward", "input", "input_dim", "input_shape", "layer", "layers", "name", "state"});
  Net net{.name = file.text_of("name")};
  if (LayerDefinition inputs = declared_inputs(file); !inputs.tops.empty()) net.layers.push_back(std::move(inputs));
  file.message("state").require_only({"phase", "level", "stage"});
  const Strings stages = file.message("state").texts_of("stage");
  std::vector<LayerDefinition> excluded;
  for (const TextField& field : file.fields) {
    if (field.name == "layer" || field.name == "layers") {
      const bool is_v0 = field.name == "layers" && field.find("layer") != nullptr;
      (is_included(field, stages) ? net.layers : excluded)
          .push_back(define_layer(is_v0 ? upgraded_from_v0(field) : field));
    } else if (!std::ranges::contains(kNetFields, field.name) && !is_tuning_of_a_fork(field.name)) {
      // A brace that closes a layer too early leaves its parameters here.
      require(!is_structural(field.name) && !field.name.ends_with("_param"), "line {}: '{}' stands outside any layer",
              field.line, field.name);
      fail("line {}: '{}' is no setting of a net that netgraft knows; remove it if it has no bearing on the results",
           field.line, field.name);
    }
  }
  merge_padding_layers(net.layers);
  restore_data_layers(net.layers, std::move(excluded));
  feed_dummy_data_if_alone(net.layers);
  assume_images(net.layers);
  return net;
}

}  // namespace netgraft::caffe
