// The protobuf program of Paddle 1 and 2.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "formats/paddle/read/program.hpp"
#include "formats/paddle/read/program_desc.pb.h"
#include "formats/paddle/write/predictor/pass.hpp"
#include "formats/paddle/write/printers.hpp"
#include "platform/error.hpp"
#include "support/indexed.hpp"

namespace netgraft::paddle {
namespace {

using Form = Primitive::Operand::Form;
enum class VariableKind : uint8_t { Tensor = 7, Feed = 9, Fetch = 10, StepScopes = 11 };
enum class AttributeKind : uint8_t { Int, Float, Text, Ints, Floats, Texts, Bool, Bools, Block, Long, Blocks, Longs };

void describe(proto::TensorDesc& desc, DType dtype, const Ints& shape) {
  desc.set_data_type(static_cast<int32_t>(code_of(dtype)));
  for (const int64_t size : shape) desc.add_dims(size);
}

int32_t narrowed(int64_t number) { return static_cast<int32_t>(std::clamp<int64_t>(number, -INT32_MAX, INT32_MAX)); }

class Op {
 public:
  Op(proto::BlockDesc& block, std::string_view type) : desc_(*block.add_ops()) { desc_.set_type(type); }

  Op& input(std::string_view slot, const Strings& names) { return fill(*desc_.add_inputs(), slot, names); }
  Op& output(std::string_view slot, const Strings& names) { return fill(*desc_.add_outputs(), slot, names); }

  /// `type` is as in a Primitive's parameter, or B for a block.
  Op& set(std::string_view name, ParameterType type, const AttributeValue& value) {
    proto::Attr& attribute = *desc_.add_attrs();
    attribute.set_name(name);
    const auto as = [&](AttributeKind kind) -> proto::Attr& {
      attribute.set_type(std::to_underlying(kind));
      return attribute;
    };
    switch (type) {
      case ParameterType::Bool:
        as(AttributeKind::Bool).set_b(std::get<int64_t>(value) != 0);
        break;
      case ParameterType::Int32:
        as(AttributeKind::Int).set_i(narrowed(std::get<int64_t>(value)));
        break;
      case ParameterType::ElementType:
        as(AttributeKind::Int).set_i(narrowed(code_of(dtype_from_onnx(std::get<int64_t>(value)))));
        break;
      case ParameterType::Int64:
        as(AttributeKind::Long).set_l(std::get<int64_t>(value));
        break;
      case ParameterType::Block:
        as(AttributeKind::Block).set_block_idx(narrowed(std::get<int64_t>(value)));
        break;
      case ParameterType::Float:
        as(AttributeKind::Float).set_f(static_cast<float>(std::get<double>(value)));
        break;
      case ParameterType::Text:
        as(AttributeKind::Text).set_s(std::get<std::string>(value));
        break;
      case ParameterType::Floats:
        as(AttributeKind::Floats).mutable_floats()->Add(std::get<Reals>(value).begin(), std::get<Reals>(value).end());
        break;
      case ParameterType::Int64s:
        as(AttributeKind::Longs).mutable_longs()->Add(std::get<Ints>(value).begin(), std::get<Ints>(value).end());
        break;
      default:
        as(AttributeKind::Ints);
        for (const int64_t number : std::get<Ints>(value)) attribute.add_ints(narrowed(number));
    }
    return *this;
  }

 private:
  Op& fill(proto::Slot& slot, std::string_view name, const Strings& names) {
    slot.set_parameter(name);
    for (const std::string& variable : names) slot.add_arguments(variable);
    return *this;
  }

  proto::OpDesc& desc_;
};

class ProgramDescPrinter {
 public:
  std::string print(Graph& graph) {
    program_.mutable_version()->set_version(2'006'000);
    proto::BlockDesc& block = add_block(-1);
    declare(block, "feed", VariableKind::Feed).set_persistable(true);
    declare(block, "fetch", VariableKind::Fetch).set_persistable(true);
    for (const Value* parameter : parameters_of(graph)) {
      proto::VarDesc& variable = declare(block, parameter);
      variable.set_persistable(true);
      variable.set_is_parameter(true);
    }
    // paddle.jit.load goes by the order of these, and expects the last input first.
    for (int64_t column = std::ssize(graph.inputs()) - 1; column >= 0; --column) {
      const Value* input = graph.inputs()[column];
      declare(block, input).set_need_check_feed(true);
      Op(block, "feed").input("X", {"feed"}).output("Out", {input->name}).set("col", ParameterType::Int32, column);
    }
    print_nodes(graph, block);
    for (const auto& [column, output] : indexed(graph.outputs())) {
      Op(block, "fetch").input("X", {output->name}).output("Out", {"fetch"}).set("col", ParameterType::Int32, column);
    }
    return program_.SerializeAsString();
  }

 private:
  proto::BlockDesc& add_block(int parent) {
    proto::BlockDesc& block = *program_.add_blocks();
    block.set_idx(program_.blocks_size() - 1);
    block.set_parent_idx(parent);
    return block;
  }

  static proto::VarDesc& declare(proto::BlockDesc& block, const std::string& name, VariableKind kind) {
    proto::VarDesc& variable = *block.add_vars();
    variable.set_name(name);
    variable.mutable_type()->set_type(std::to_underlying(kind));
    // The programs are for inference.
    variable.set_stop_gradient(true);
    return variable;
  }

  static proto::VarDesc& declare(proto::BlockDesc& block, const std::string& name, DType dtype, const Ints& shape) {
    proto::VarDesc& variable = declare(block, name, VariableKind::Tensor);
    describe(*variable.mutable_type()->mutable_dense_tensor()->mutable_tensor(), dtype, shape);
    return variable;
  }

  static proto::VarDesc& declare(proto::BlockDesc& block, const Value* value) {
    return declare(block, value->name, value->dtype(), stated_sizes(value));
  }

  /// No other name has a # in it.
  std::string fresh_name() { return fmt::format("tmp#{}", temporaries_++); }
  std::string temporary(proto::BlockDesc& block, DType dtype, const Ints& shape) {
    return declare(block, fresh_name(), dtype, shape).name();
  }
  std::string temporary(proto::BlockDesc& block, const Value* like) {
    return temporary(block, like->dtype(), stated_sizes(like));
  }

  std::string read(proto::BlockDesc& block, const Value* value) {
    if (!is_literal(value)) return aliases_.contains(value) ? aliases_.at(value) : value->name;
    const double number = value->constant->count() > 0 ? value->constant->reals()[0] : 0;
    const std::string name = temporary(block, value);
    const std::string digits = is_float(value->dtype()) ? fmt::format("{}", number) : fmt::format("{:.0f}", number);
    Op(block, "fill_constant")
        .output("Out", {name})
        .set("shape", ParameterType::Int64s, value->constant->shape())
        .set("dtype", ParameterType::ElementType, int64_t{std::to_underlying(value->dtype())})
        .set("value", ParameterType::Float, number)
        .set("str_value", ParameterType::Text, std::isnan(number) ? "nan" : digits)
        .set("force_cpu", ParameterType::Bool, 0);
    return name;
  }

  Strings read(proto::BlockDesc& block, const Values& values) {
    Strings names;
    for (const Value* value : values) names.push_back(read(block, value));
    return names;
  }

  /// The outer variables that a block reads.
  static Strings reads_of(const proto::BlockDesc& block) {
    std::set<std::string> names;
    for (const proto::OpDesc& op : block.ops()) {
      for (const proto::Slot& slot : op.inputs()) names.insert(slot.arguments().begin(), slot.arguments().end());
    }
    for (const proto::VarDesc& variable : block.vars()) names.erase(variable.name());
    return {names.begin(), names.end()};
  }

  /// Prints a region that ends by assigning what it yields to `targets`.
  proto::BlockDesc& print_region(const Graph& region, const proto::BlockDesc& parent, const Strings& targets) {
    proto::BlockDesc& block = add_block(parent.idx());
    print_nodes(region, block);
    for (const auto& [value, target] : std::views::zip(region.outputs(), targets))
      Op(block, "assign").input("X", {value->name}).output("Out", {target});
    return block;
  }

  void print_branch(const Node& node, proto::BlockDesc& block) {
    const Strings conditions{read(block, node.input(0)), temporary(block, node.input(0))};
    Op(block, "logical_not").input("X", {conditions[0]}).output("Out", {conditions[1]});
    std::array<Strings, 2> results;
    for (const size_t arm : {0, 1}) {
      const Graph& region = node.region(arm == 0 ? "then_branch" : "else_branch");
      for (const Value* output : node.outputs()) results[arm].push_back(temporary(block, output));
      const proto::BlockDesc& inner = print_region(region, block, results[arm]);
      const std::string scope = declare(block, fresh_name(), VariableKind::StepScopes).name();
      Op(block, "conditional_block")
          .input("Cond", {conditions[arm]})
          .input("Input", reads_of(inner))
          .output("Out", results[arm])
          .output("Scope", {scope})
          .set("sub_block", ParameterType::Block, inner.idx())
          .set("is_scalar_condition", ParameterType::Bool, 1);
    }
    const std::string mask = temporary(block, DType::Int32, stated_sizes(node.input(0)));
    Op(block, "cast")
        .input("X", {conditions[0]})
        .output("Out", {mask})
        .set("in_dtype", ParameterType::Int32, code_of(DType::Bool))
        .set("out_dtype", ParameterType::Int32, code_of(DType::Int32));
    for (const Value* output : node.outputs()) {
      Op(block, "select_input")
          .input("X", {results[1][output->index()], results[0][output->index()]})
          .input("Mask", {mask})
          .output("Out", {declare(block, output).name()});
    }
  }

  void print_loop(const Node& node, proto::BlockDesc& block) {
    const Graph& body = node.region("body");
    Strings variables{temporary(block, node.input(0))};
    for (const Value* output : node.outputs())
      aliases_[body.inputs()[output->index()]] = variables.emplace_back(declare(block, output).name());
    for (const auto& [start, variable] : std::views::zip(read(block, node.inputs()), variables))
      Op(block, "assign").input("X", {start}).output("Out", {variable});
    const proto::BlockDesc& inner = print_region(body, block, variables);
    Strings reads = reads_of(inner);
    std::ranges::copy_if(variables, std::back_inserter(reads),
                         [&](const std::string& name) { return !std::ranges::contains(reads, name); });
    const std::string scopes = declare(block, fresh_name(), VariableKind::StepScopes).name();
    Op(block, "while")
        .input("Condition", {variables[0]})
        .input("X", reads)
        .output("Out", variables)
        .output("StepScopes", {scopes})
        .set("sub_block", ParameterType::Block, inner.idx())
        .set("is_test", ParameterType::Bool, 1);
  }

  void print_primitive(const Node& node, proto::BlockDesc& block) {
    const Primitive& primitive = primitive_of(node);
    const std::vector<Values> operands = primitive.operands_of(node);
    std::vector<Strings> names;
    for (const auto& [operand, values] : std::views::zip(primitive.operands, operands)) {
      names.push_back(operand.form == Form::Sizes && values[0]->constant ? Strings() : read(block, values));
    }
    Op op(block, primitive.old_name);
    for (const auto& [operand, values, variables] : std::views::zip(primitive.operands, operands, names)) {
      if (!operand.slot.empty()) op.input(operand.slot, variables);
      if (operand.form != Form::Sizes || operand.attribute.empty()) continue;
      // Paddle checks shapes with these before it has the tensor.
      Ints sizes;
      for (const Dim size : values[0]->constant ? to_shape(values[0]->constant->ints())
                                                : unknown_shape(product(values[0]->shape()).value()))
        sizes.push_back(size.constant().value_or(-1));
      if (operand.attribute == "k") {
        op.set("k", ParameterType::Int32, values[0]->constant ? sizes[0] : 1);
      } else {
        op.set(operand.attribute, operand.slot == "ShapeTensor" ? ParameterType::Int64s : ParameterType::Int32s,
               values[0]->constant || node.op == "slice" ? sizes : Ints());
      }
    }
    for (const auto& [result, values] : std::views::zip(primitive.results, primitive.results_of(node))) {
      Strings variables;
      for (const Value* value : values) variables.push_back(declare(block, value).name());
      if (result.is_scratch) {
        // A batch norm's running statistics are updated in place.
        const bool is_statistic = result.slot == "MeanOut" || result.slot == "VarianceOut";
        const bool is_bytes = result.slot == "Reserve" || result.slot == "DropoutState";
        variables.push_back(is_statistic ? names[result.slot == "MeanOut" ? 1 : 2][0]
                                         : temporary(block, is_bytes ? DType::UInt8 : node.output()->dtype(), {-1}));
      }
      op.output(result.slot, variables);
    }
    for (const Primitive::Parameter& parameter : primitive.parameters) {
      if (parameter.is_in_program_desc) op.set(parameter.old_name, parameter.old_type, parameter.value_in(node));
    }
  }

  void print_nodes(const Graph& graph, proto::BlockDesc& block) {
    for (const Node* node : graph.nodes()) {
      if (node->op == "if") {
        print_branch(*node, block);
      } else if (node->op == "while") {
        print_loop(*node, block);
      } else {
        print_primitive(*node, block);
      }
    }
  }

  proto::ProgramDesc program_;
  /// A loop's arguments are the variables that end up as its results.
  std::unordered_map<const Value*, std::string> aliases_;
  int temporaries_ = 0;
};

}  // namespace

std::string print_program_desc(Graph& graph) {
  return ProgramDescPrinter().print(*for_predictor(graph, ProgramFormat::ProgramDesc));
}

std::string record_header(DType dtype, const Ints& shape) {
  proto::TensorDesc desc;
  describe(desc, dtype, shape);
  // Two versions and no levels of sequence offsets, which are all zero, and then the size of the description.
  std::string header(20, '\0');
  store(header.data(), 4, static_cast<uint32_t>(desc.ByteSizeLong()));
  return header + desc.SerializeAsString();
}

}  // namespace netgraft::paddle
