// Turns a layer's options and the arguments of its call into a node's attributes and operands.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "formats/keras/read/config.hpp"

namespace netgraft::keras {

/// An output of one call of a layer.
struct Reference {
  std::string layer;
  int64_t call;
  int64_t output;
};

/// Keras 2 writes one as a bare list, and Keras 3 as an object.
std::optional<Reference> reference_in(const Json& value);
/// Those at any depth, in the order in which Keras flattens them.
std::vector<Reference> references_in(const Json& value);
/// An entry of `inbound_nodes` as an object of arguments. Positional ones are named "0", "1" and so on.
Json arguments_of(const Json& call, const Layer& layer);
/// The type that a layer computes in, by name. Empty if the file doesn't say.
std::string policy_of(const Json& config);

/// A tensor as Keras passes it on. Copies share the mask, because some layers take it off their inputs.
struct Flow {
  Value* value = nullptr;
  std::shared_ptr<Value*> mask = std::make_shared<Value*>();
};

/// What `training` is for a call.
enum class Phase : uint8_t { Inference, Training, ChosenAtRunTime };

/// Collects what a node is made of. ops/call.hpp says how nested values are named.
class Arguments {
 public:
  using Resolver = std::function<Flow(const Reference&)>;
  explicit Arguments(Resolver resolve = {}) : resolve_(std::move(resolve)) {}

  /// A layer's config, without what only says how it is trained.
  void add_options(const Json& config, const std::string& prefix = "");
  void add(const std::string& name, const Json& value);
  /// Replaces the operand of that name. A null value removes it.
  void set(const std::string& name, const Flow& flow);
  /// Its value is null if there is none.
  Flow find(const std::string& name) const;
  /// The operand `name`, or the items of the list `name`.
  std::vector<Flow> items(const std::string& name) const;

  /// Makes a translator answer for each tensor other than the input and the masks that Keras passes on.
  void insist_on_operands();

  Node& add_node(Graph& graph, const std::string& op, const std::string& name, int version) const;

  Attributes attributes;
  std::vector<std::pair<std::string, Flow>> operands;
  /// Of the items of "0", if that was a dict.
  Strings input_keys;
  Phase phase = Phase::Inference;

 private:
  void add_object(const std::string& name, const Json& value);

  Resolver resolve_;
};

}  // namespace netgraft::keras
