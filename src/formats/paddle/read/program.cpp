#include "formats/paddle/read/program.hpp"

#include "formats/paddle/read/usage.hpp"
#include "frontend/refusal.hpp"
#include "platform/error.hpp"

namespace netgraft::paddle {
namespace {

struct Scope {
  Graph& graph;
  const Scope* outer = nullptr;
  std::unordered_map<std::string, Value*> values;

  Value* find(const std::string& name) const {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }
};

/// Whether an operand only says where a result goes.
bool only_overwrites(const Use& use) {
  return (use.user->op == "pd_op.assign_out_" && use.index == 1) || use.user->op == "pd_op.assign_value_";
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Program& program) : program_(program), whole_(program.main) {}

  void run(const Parameters& parameters, Graph& graph) {
    Scope scope{graph};
    std::vector<Node*> states;
    for (const auto& [name, tensor] : parameters) {
      scope.values[name] = graph.add_constant(tensor, name);
      if (whole_.needed.contains(name) && whole_.written.contains(name)) {
        states.push_back(&add_node(graph, "pd_op.assign", name, {scope.values[name]}));
        scope.values[name] = states.back()->add_output();
      }
    }
    for (const std::string& name : program_.main.arguments) {
      const Type type = program_.type_of(name);
      require(type.is_known() && type.is_tensor(), "input '{}' is no tensor of a type that ONNX has", name);
      scope.values[name] = graph.add_input(name, type);
    }
    add_statements(program_.main, scope);
    for (size_t i = 0; i < program_.main.results.size(); ++i) {
      graph.add_output(read(program_.main.results[i], scope), {.name = program_.output_names[i]});
    }
    for (Node* state : states) {
      if (!std::ranges::all_of(state->output()->uses(), only_overwrites)) note_state(*state);
    }
  }

 private:
  void add_statements(const Block& block, Scope& scope) {
    for (const Statement& statement : block.statements) {
      in_context([&] { return fmt::format("node '{}' (paddle.{})", statement.name, statement.op); },
                 [&] { add_statement(statement, scope); });
    }
  }

  void add_statement(const Statement& statement, Scope& scope) {
    Values inputs;
    for (const std::string& name : statement.operands) {
      inputs.push_back(statement.op == "select_input" ? read_if_assigned(name, scope) : read(name, scope));
    }
    const Strings carried = carried_by(statement);
    const bool is_loop = statement.blocks.size() == 1;
    if (is_loop) {
      for (const std::string& name : carried) inputs.push_back(read_if_assigned(name, scope));
    }
    Node& node = add_node(scope.graph, statement.op, statement.name, std::move(inputs));
    node.attributes = statement.attributes;
    if (is_loop) {
      add_region(node.add_region("body"), statement.blocks[0], carried, carried, scope);
    } else if (!statement.blocks.empty()) {
      add_region(node.add_region("then_branch"), statement.blocks[0], {}, carried, scope);
      add_region(node.add_region("else_branch"), statement.blocks[1], {}, carried, scope);
    }
    for (const Strings* names : {&statement.results, &carried}) {
      for (const std::string& name : *names) assign(name, node.add_output(), scope);
    }
  }

  void add_region(Graph& region, const Block& block, const Strings& arguments, const Strings& results,
                  const Scope& outer) {
    Scope scope{region, &outer};
    for (const Strings* names : {&block.arguments, &arguments}) {
      for (const std::string& name : *names) scope.values[name] = region.add_input(name, program_.type_of(name));
    }
    add_statements(block, scope);
    for (const Strings* names : {&block.results, &results}) {
      for (const std::string& name : *names) region.add_output(read_if_assigned(name, scope));
    }
  }

  /// The variables whose values must leave the statement's blocks: for what follows, or for the next time round.
  Strings carried_by(const Statement& statement) const {
    std::set<std::string> carried;
    for (const Block& block : statement.blocks) {
      const Usage usage(block);
      for (const std::string& name : usage.written) {
        if (usage.needed.contains(name) || whole_.reads_of(name) > usage.reads_of(name)) carried.insert(name);
      }
    }
    return {carried.begin(), carried.end()};
  }

  static Node& add_node(Graph& graph, std::string_view op, const std::string& name, Values inputs) {
    Node& node = *graph.add_node(op, std::move(inputs), 0);
    node.domain = "paddle";
    node.name = name;
    return node;
  }

  /// A variable's name means its last value, as it does to Paddle's fetch.
  void assign(const std::string& name, Value* value, Scope& scope) {
    if (name.empty()) return;
    Value*& current = scope.values[name];
    if (current != nullptr && current->producer() != nullptr) current->name += fmt::format("@{}", ++replaced_);
    value->name = name;
    value->type = program_.type_of(name);
    current = value;
  }

  Value* read(const std::string& name, Scope& scope) {
    if (name.empty()) return nullptr;
    require(scope.find(name) != nullptr || !program_.type_of(name).is_tensor(),
            "variable '{}' is read, but it is no input or parameter and nothing has assigned it", name);
    return read_if_assigned(name, scope);
  }

  /// In a ProgramDesc, declaring a tensor array is what makes an empty one.
  Value* read_if_assigned(const std::string& name, Scope& scope) {
    require(!name.empty(), "a value that it needs is omitted");
    if (Value* value = scope.find(name)) return value;
    const Type type = program_.type_of(name);
    if (type.is_tensor()) return scope.graph.add_constant(Tensor::scalar(DType::Float64, kUnassigned));
    Node& creation = add_node(scope.graph, "pd_op.create_array", name, {});
    creation.attributes.set({"dtype", std::string(name_of(type.dtype))});
    return creation.add_output();
  }

  const Program& program_;
  Usage whole_;
  int replaced_ = 0;
};

}  // namespace

Type Program::type_of(const std::string& variable) const {
  const auto found = types.find(variable);
  return found == types.end() ? Type() : found->second;
}

std::string Program::combine(Block& block, Strings variables, std::string name) {
  if (name.empty()) name = fmt::format("@list{}", ++lists_);
  block.statements.push_back(
      {.op = "builtin.combine", .name = name, .operands = std::move(variables), .results = {name}});
  return name;
}

void build_graph(const Program& program, const Parameters& parameters, Graph& graph) {
  GraphBuilder(program).run(parameters, graph);
}

}  // namespace netgraft::paddle
