// A model's JSON as a tree of layers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "support/model_json.hpp"

namespace netgraft::keras {

using Json = ModelJson;

/// Takes Python's NaN and Infinity, and makes plain lists of the tuples that Keras wraps.
Json parse_config(std::string_view text);
/// Null unless `object` has that member.
const Json& member(const Json& object, std::string_view key);
/// Empty unless it is a string.
std::string text_member(const Json& object, std::string_view key);
/// How Keras names things after their class: "conv2d", "conv2d_1".
std::string snake_case(std::string_view name);
std::string numbered(const std::string& stem, int number);
/// Whether the entry names a class or function of Keras or TensorFlow, as far as the file says.
bool is_from_keras(const Json& entry);

struct Layer {
  enum class Kind : uint8_t { Standard, Operator, Custom, Sequential, Functional };

  /// `entry` must outlive the layer. `version` is 2 or 3.
  Layer(const Json& entry, int version);

  bool is_model() const { return kind == Kind::Sequential || kind == Kind::Functional; }
  bool is(std::string_view standard) const { return kind == Kind::Standard && op == standard; }
  const Json& option(std::string_view key) const { return member(*config, key); }
  /// That of a Bidirectional's forward layer, or else its own.
  const Json& unwrapped_config() const { return is("Bidirectional") ? member(option("layer"), "config") : *config; }

  Kind kind = Kind::Standard;
  std::string name;
  /// A custom layer in a Sequential may leave its name out, and then gets the one that Keras would give it.
  bool is_name_stated = true;
  std::string class_name;
  /// The node's operator: a layer's class, "ops.Add" for keras.ops, or "tf.add" for a TensorFlow function.
  std::string op;
  const Json* entry;
  const Json* config;
  /// A model's layers, or the one that TimeDistributed or SpectralNormalization wraps.
  std::vector<Layer> parts;
  /// In the order in which Keras creates them, without those of `parts`.
  Values weights;
};

/// A library's function serves every node of its name, so Lambda layers that differ get names that do.
void tell_lambdas_apart(Layer& model);

}  // namespace netgraft::keras
