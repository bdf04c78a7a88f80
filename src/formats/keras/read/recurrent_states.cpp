#include "formats/keras/read/recurrent_states.hpp"

#include <algorithm>

#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras {
namespace {

/// Without the batch, for a layer or a cell.
void collect_state_shapes(const Json& entry, std::vector<Shape>& shapes) {
  const std::string type = text_member(entry, "class_name");
  const Json& config = member(entry, "config");
  if (type == "Bidirectional") {
    collect_state_shapes(member(config, "layer"), shapes);
    const Json& backward = member(config, "backward_layer");
    if (!backward.is_null()) return collect_state_shapes(backward, shapes);
    std::ranges::copy(std::vector(shapes), std::back_inserter(shapes));
    require(shapes.size() < 1 << 10, "its Bidirectional layers nest without end");
    return;
  }
  if (type == "RNN") return collect_state_shapes(member(config, "cell"), shapes);
  if (type == "StackedRNNCells") {
    for (const Json& cell : member(config, "cells")) collect_state_shapes(cell, shapes);
    return;
  }
  const bool convolves = type.starts_with("ConvLSTM");
  const Json& size = member(config, convolves ? "filters" : "units");
  require(size.is_number_integer() && size > 0, "the states of the cell {} are not known", type);
  Shape shape = unknown_shape(convolves ? std::ssize(member(config, "kernel_size")) : 0);
  shape.insert(member(config, "data_format") == "channels_first" ? shape.begin() : shape.end(), size.get<int64_t>());
  shapes.insert(shapes.end(), type.contains("LSTM") ? 2 : 1, shape);
}

}  // namespace

Values RecurrentStates::feed(const Layer& layer, const std::string& name, Arguments& arguments) {
  if (member(layer.unwrapped_config(), "stateful") != true) return {};
  const bool has_initial_state = arguments.items("0").size() > 1 || !arguments.items("initial_state").empty();
  require(
      !has_initial_state && graph_.parent() == nullptr && called_.insert(&layer).second,
      "the stateful layer '{}' is called twice, with an initial_state or in TimeDistributed, which is not supported; "
      "build it with stateful=False, and pass its state yourself",
      name);
  if (are_frozen_) return {};
  std::vector<Shape> shapes;
  collect_state_shapes(*layer.entry, shapes);
  const Value* first_input = graph_.inputs().at(0);
  const bool has_batch = first_input->has_rank() && first_input->rank() > 0;
  const auto dtype = dtype_named(policy_of(*layer.config));
  Values states;
  for (Shape& shape : shapes) {
    shape.insert(shape.begin(), has_batch ? first_input->dim(0) : Dim::unknown());
    const Type type{dtype && is_float(*dtype) ? *dtype : DType::Float32, shape};
    Value* state = graph_.add_input(numbered(name + "_state", static_cast<int>(states.size())), type);
    arguments.set(item_name("initial_state", states.size()), {state});
    states.push_back(state);
  }
  return states;
}

std::vector<State> RecurrentStates::publish() {
  std::vector<State> states;
  for (const auto& [state, next] : updates_) {
    states.push_back({state->name, next_state_name(state->name)});
    graph_.add_output(next, {.name = states.back().output});
  }
  return states;
}

}  // namespace netgraft::keras
