// Python code for Paddle 2.6 and 3, in which a node is a line.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "formats/paddle/write/python_layers.hpp"
#include "formats/paddle/write/python_text.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

constexpr std::string_view kLayerFile = R"py("""Written by netgraft. The weights are in model.pdparams."""

from pathlib import Path

import paddle
import paddle.nn.functional as F
from paddle import nn


class {class_name}(nn.Layer):
    def __init__(self):
        super().__init__()
{members}
    def forward({self_and_inputs}):
{body}        return {outputs}


def main({inputs}):
    paddle.disable_static()
    model = {class_name}()
    model.set_state_dict(paddle.load(str(Path(__file__).with_name("model.pdparams"))))
    model.eval()
    return model({inputs})
)py";

constexpr std::string_view kStaticFile = R"py("""Written by netgraft. The weights are the files beside this one."""

from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


def read(name, shape, dtype):
    """The elements are at the end of the file."""
    content = Path(__file__).with_name(name).read_bytes()
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(content[len(content) - size :], dtype).reshape(shape).copy()


def stored(name, shape, dtype):
    return paddle.ParamAttr(name=name, initializer=nn.initializer.Assign(read(name, shape, dtype)))


def weight(name, shape, dtype):
    if dtype == "float32":
        return paddle.create_parameter(shape, dtype, attr=stored(name, shape, dtype))
    return paddle.assign(read(name, shape, dtype))


def x2paddle_net():
    """Builds the model in the default programs, and returns its inputs and outputs. Start-up sets the weights."""
    paddle.enable_static()
{members}{body}    return [{inputs}], [{outputs}]


def run_net(param_dir="./"):
    inputs, outputs = x2paddle_net()
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    return executor, inputs, outputs
)py";

std::string joined(const Strings& items) { return fmt::to_string(fmt::join(items, ", ")); }
std::string dtype_of(const Value* value) { return python_string(name_of(value->dtype())); }

class PythonPrinter {
 public:
  PythonPrinter(Graph& graph, bool is_static) : graph_(graph), is_static_(is_static) {}

  PythonCode print(const std::string& class_name) && {
    Strings inputs;
    for (const Value* input : graph_.inputs()) {
      inputs.push_back(define(input, "x"));
      if (is_static_)
        member(inputs.back(), fmt::format("paddle.static.data({}, {}, {})", python_string(input->name),
                                          python_list(stated_sizes(input)), dtype_of(input)));
    }
    print_nodes(graph_, is_static_ ? 1 : 2);
    Strings with_self = inputs;
    with_self.insert(with_self.begin(), "self");
    code_.text = fmt::format(fmt::runtime(is_static_ ? kStaticFile : kLayerFile), fmt::arg("class_name", class_name),
                             fmt::arg("members", members_), fmt::arg("self_and_inputs", joined(with_self)),
                             fmt::arg("inputs", joined(inputs)), fmt::arg("body", body_),
                             fmt::arg("outputs", joined(read(graph_.outputs()))));
    return std::move(code_);
  }

 private:
  void line(int depth, std::string_view text) { body_ += fmt::format("{:{}}{}\n", "", 4 * depth, text); }
  void member(std::string_view name, std::string_view value) {
    members_ += fmt::format("{:{}}{} = {}\n", "", is_static_ ? 4 : 8, name, value);
  }
  std::string define(const Value* value, std::string_view fallback) {
    return names_[value] = variables_.take(value->name, fallback);
  }

  Strings define(const Values& values, std::string_view fallback) {
    Strings names;
    for (const Value* value : values) names.push_back(define(value, fallback));
    return names;
  }

  std::string add_weight(const Value* value) {
    const Ints& shape = value->constant->shape();
    if (is_static_) {
      code_.weights.push_back({value->name, value, shape});
      member(define(value, "w"),
             fmt::format("weight({}, {}, {})", python_string(value->name), python_list(shape), dtype_of(value)));
      return names_.at(value);
    }
    const std::string key = attributes_.take(value->name, "w");
    code_.weights.push_back({key, value, shape});
    if (is_float(value->dtype())) {
      member("self." + key, fmt::format("self.create_parameter({}, dtype={})", python_list(shape), dtype_of(value)));
    } else {
      members_ += fmt::format("        self.register_buffer({}, paddle.zeros({}).astype({}))\n", python_string(key),
                              python_list(shape), dtype_of(value));
    }
    return names_[value] = "self." + key;
  }

  std::string read(const Value* value) {
    if (names_.contains(value)) return names_.at(value);
    const Tensor& tensor = *value->constant;
    if (is_literal(value)) {
      const double number = tensor.count() > 0 ? tensor.reals()[0] : 0;
      const std::string digits = value->dtype() == DType::Float32 ? python_value(number, ParameterType::Float)
                                 : is_float(value->dtype())       ? python_real(number)
                                                                  : fmt::format("{:.0f}", number);
      return fmt::format("paddle.full({}, {}, {})", python_list(tensor.shape()), digits, dtype_of(value));
    }
    constexpr int64_t kMostListed = 8;
    const bool is_short =
        tensor.rank() == 1 && tensor.count() <= kMostListed && tensor.dtype() == DType::Int64 && !is_static_;
    return is_short ? fmt::format("paddle.to_tensor({}, \"int64\")", python_list(tensor.ints())) : add_weight(value);
  }

  Strings read(const Values& values) {
    Strings names;
    for (const Value* value : values) names.push_back(read(value));
    return names;
  }

  std::string operand(const Node& node, size_t index) {
    const Primitive& primitive = primitive_of(node);
    const Primitive::Operand& kind = primitive.operands[index];
    const Values values = primitive.operands_of(node)[index];
    if (kind.form == Primitive::Operand::Form::List) return fmt::format("[{}]", joined(read(values)));
    if (values.empty()) return "None";
    if (kind.form != Primitive::Operand::Form::Sizes) return read(values[0]);
    if (!values[0]->constant) {
      // With recent releases of NumPy, Paddle 3 fails on a vector of one size.
      const std::string vector = read(values[0]);
      return kind.attribute == "k" ? vector + "[0]" : values[0]->dim(0) == 1 ? fmt::format("[{}[0]]", vector) : vector;
    }
    return kind.attribute == "k" ? std::to_string(values[0]->constant->ints()[0])
                                 : python_list(values[0]->constant->ints());
  }

  std::string field(const Node& node, std::string_view name) {
    const Primitive& primitive = primitive_of(node);
    if (const auto index = parse_integer(name)) return operand(node, *index);
    if (name == "op") return std::string(primitive.name);
    if (name == "pooling_type") return node.attributes.text(name);
    const auto parameter = std::ranges::find(primitive.parameters, name, &Primitive::Parameter::name);
    return parameter != primitive.parameters.end() ? python_value(parameter->value_in(node), parameter->type)
                                                   : python_value(*node.attributes.find(name), ParameterType::Int32);
  }

  std::string filled(const Node& node, std::string_view pattern) {
    std::string text;
    for (size_t open = pattern.find('{'); open != std::string_view::npos; open = pattern.find('{')) {
      const size_t close = pattern.find('}');
      text += pattern.substr(0, open);
      text += field(node, pattern.substr(open + 1, close - open - 1));
      pattern.remove_prefix(close + 1);
    }
    return text += pattern;
  }

  /// Returns how to call it.
  std::string add_layer(const Node& node, const Layer& layer) {
    std::string_view wish = layer.weights[node.op == "batch_norm" ? 2 : 0].value->name;
    for (const std::string_view ending : {"_weight", "_kernel", "_w_0"})
      wish = wish.ends_with(ending) ? wish.substr(0, wish.size() - ending.size()) : wish;
    std::string constructor = filled(node, layer.constructor);
    const std::string name = (is_static_ ? variables_ : attributes_).take(wish, node.op);
    for (const auto& [key, value, shape] : layer.weights) {
      if (!is_static_) code_.weights.push_back({fmt::format("{}.{}", name, key), value, shape});
      if (!is_static_ || !key.ends_with("_l0")) continue;
      code_.weights.push_back({value->name, value, shape});
      constructor.insert(constructor.size() - 1,
                         fmt::format(", {}_attr=stored({}, {}, \"float32\")", key.substr(0, key.size() - 3),
                                     python_string(value->name), python_list(shape)));
    }
    member(is_static_ ? name : "self." + name, constructor);
    return is_static_ ? name : "self." + name;
  }

  void print_primitive(const Node& node, int depth) {
    const bool is_recurrent = node.op == "lstm" || node.op == "rnn";
    const auto layer = is_static_ && !is_recurrent ? std::nullopt : layer_for(node);
    const std::string call =
        !layer ? filled(node, primitive_of(node).python)
               : add_layer(node, *layer) +
                     filled(node, is_recurrent ? (node.op == "lstm" ? "({0}, {1})" : "({0}, *{1})") : "({0})");
    if (layer && layer->bias_addition != nullptr) printed_.insert(layer->bias_addition);
    const Strings results =
        define((layer && layer->bias_addition != nullptr ? *layer->bias_addition : node).outputs(), node.op);
    line(depth, fmt::format("{} = {}",
                            node.op == "lstm" ? fmt::format("{}, ({}, {})", results[0], results[1], results[2])
                                              : joined(results),
                            call));
  }

  /// Returns the name of the function.
  std::string print_function(std::string_view wish, const Strings& parameters, const Graph& graph, int depth) {
    const std::string name = variables_.take(wish, wish);
    line(depth, fmt::format("def {}({}):", name, joined(parameters)));
    print_nodes(graph, depth + 1);
    line(depth + 1, fmt::format("return [{}]", joined(read(graph.outputs()))));
    return name;
  }

  void print_branch(const Node& node, int depth) {
    const std::string if_true = print_function("if_true", {}, node.region("then_branch"), depth);
    const std::string if_false = print_function("if_false", {}, node.region("else_branch"), depth);
    const std::string call = fmt::format("paddle.static.nn.cond({}, {}, {})", read(node.input(0)), if_true, if_false);
    line(depth, fmt::format("[{}] = {}", joined(define(node.outputs(), "chosen")), call));
  }

  void print_loop(const Node& node, int depth) {
    Strings parameters = define(node.region("body").inputs(), "state");
    parameters.insert(parameters.begin(), "_");
    const std::string step = print_function("step", parameters, node.region("body"), depth);
    const std::string call = fmt::format("paddle.static.nn.while_loop(lambda running, *_: running, {}, [{}])", step,
                                         joined(read(node.inputs())));
    line(depth, fmt::format("[_, {}] = {}", joined(define(node.outputs(), "state")), call));
  }

  void print_nodes(const Graph& graph, int depth) {
    for (const Node* node : graph.nodes()) {
      if (node->op == "if") {
        print_branch(*node, depth);
      } else if (node->op == "while") {
        print_loop(*node, depth);
      } else if (!printed_.contains(node)) {
        print_primitive(*node, depth);
      }
    }
  }

  Graph& graph_;
  bool is_static_;
  Identifiers variables_;
  Identifiers attributes_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_set<const Node*> printed_;
  std::string members_;
  std::string body_;
  PythonCode code_;
};

}  // namespace

PythonCode print_layer(Graph& graph, const std::string& class_name) {
  return PythonPrinter(graph, false).print(class_name);
}
PythonCode print_static_net(Graph& graph) { return PythonPrinter(graph, true).print(""); }

}  // namespace netgraft::paddle
