#include "frameworks/paddle/program.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "support/error.hpp"
#include "support/log.hpp"

namespace netgraft::paddle {
namespace {

using Names = std::unordered_set<std::string>;

/// What a block does with variables, in the blocks nested in it too.
struct Usage {
  explicit Usage(const Block& block) {
    Names assigned(block.arguments.begin(), block.arguments.end());
    const auto read = [&](const Strings& names) {
      for (const std::string& name : names) {
        ++reads[name];
        if (!assigned.contains(name)) needed.insert(name);
      }
    };
    for (const Statement& statement : block.statements) {
      read(statement.operands);
      for (const Block& nested : statement.blocks) {
        const Usage inner(nested);
        for (const auto& [name, count] : inner.reads) reads[name] += count;
        for (const std::string& name : inner.needed) {
          if (!assigned.contains(name)) needed.insert(name);
        }
        written.insert(inner.written.begin(), inner.written.end());
      }
      assigned.insert(statement.results.begin(), statement.results.end());
      written.insert(statement.results.begin(), statement.results.end());
    }
    read(block.results);
    for (const std::string& argument : block.arguments) written.erase(argument);
    written.erase("");
  }

  int reads_of(const std::string& name) const { return reads.contains(name) ? reads.at(name) : 0; }

  std::unordered_map<std::string, int> reads;
  /// Read while they may still hold what they did before the block.
  Names needed;
  std::set<std::string> written;
};

struct Scope {
  Graph& graph;
  const Scope* outer = nullptr;
  std::unordered_map<std::string, Value*> values;

  Value* find(const std::string& name) const {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }
};

class GraphBuilder {
 public:
  explicit GraphBuilder(const Program& program) : program_(program), whole_(program.main) {}

  void run(const Parameters& parameters, Graph& graph) {
    Scope scope{graph};
    for (const auto& [name, tensor] : parameters) {
      scope.values[name] = graph.add_constant(tensor, name);
      if (whole_.needed.contains(name) && whole_.written.contains(name)) {
        log::warning("The program updates its parameter '{}'. In ONNX every run starts from the saved value.", name);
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

bool is_branch(const Statement& statement) { return statement.op == "conditional_block"; }

bool applies(const Statement& statement, std::string_view op, const Strings& operands) {
  return statement.op == op && statement.operands == operands && statement.results.size() == 1;
}

/// Makes `branch` yield what the select_input statements among `following` choose, and leaves those with no results.
void absorb_choices(Statement& branch, std::span<Statement> following) {
  Strings mask;
  Names assigned_since;
  for (size_t i = 0; i < following.size(); ++i) {
    Statement& next = following[i];
    const bool is_choice = next.op == "builtin.combine" && next.operands.size() == 2 && !mask.empty() &&
                           i + 1 < following.size() &&
                           applies(following[i + 1], "select_input", {next.results[0], mask[0]});
    if (is_choice) {
      Statement& choice = following[++i];
      if (std::ranges::none_of(next.operands, [&](const auto& name) { return assigned_since.contains(name); })) {
        branch.blocks[0].results.push_back(next.operands[1]);
        branch.blocks[1].results.push_back(next.operands[0]);
        branch.results.push_back(choice.results[0]);
        next = choice = {};
      }
      assigned_since.insert(choice.results.begin(), choice.results.end());
    } else if (applies(next, "cast", branch.operands)) {
      mask = next.results;
    } else if (!next.operands.empty() && !applies(next, "logical_not", branch.operands)) {
      return;
    }
    assigned_since.insert(next.results.begin(), next.results.end());
  }
}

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

void join_branches(Block& block) {
  const std::span<Statement> all = block.statements;
  for (size_t i = 0; i + 2 < all.size(); ++i) {
    if (!is_branch(all[i]) || !applies(all[i + 1], "logical_not", all[i].operands) || !is_branch(all[i + 2]) ||
        all[i + 2].operands != all[i + 1].results || all[i + 1].results == all[i].operands) {
      continue;
    }
    const Usage first(all[i].blocks[0]);
    const Usage second(all[i + 2].blocks[0]);
    const std::string& condition = all[i].operands[0];
    if (first.written.contains(condition) || second.written.contains(condition) ||
        second.needed.contains(all[i + 1].results[0])) {
      continue;
    }
    all[i].blocks[1] = std::move(all[i + 2].blocks[0]);
    all[i + 2] = {};
    absorb_choices(all[i], all.subspan(i + 3));
  }
  std::erase_if(block.statements, [](const Statement& statement) { return statement.op.empty(); });
}

void build_graph(const Program& program, const Parameters& parameters, Graph& graph) {
  GraphBuilder(program).run(parameters, graph);
}

constexpr auto kCodes = std::to_array<std::pair<int64_t, DType>>({
    {0, DType::Bool},
    {1, DType::Int16},
    {2, DType::Int32},
    {3, DType::Int64},
    {4, DType::Float16},
    {5, DType::Float32},
    {6, DType::Float64},
    {20, DType::UInt8},
    {21, DType::Int8},
    {22, DType::BFloat16},
    {23, DType::Complex64},
    {24, DType::Complex128},
    {32, DType::Float8E4M3FN},
    {33, DType::Float8E5M2},
    {37, DType::UInt32},
    {38, DType::UInt64},
});

DType dtype_from_code(int64_t code) {
  const auto* found = std::ranges::find(kCodes, code, &std::pair<int64_t, DType>::first);
  return found == kCodes.end() ? DType::Undefined : found->second;
}

int64_t code_of(DType dtype) {
  const auto* found = std::ranges::find(kCodes, dtype, &std::pair<int64_t, DType>::second);
  ensure(found != kCodes.end(), "a type that Paddle lacks got through");
  return found->first;
}

Shape shape_from(const Ints& sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size < 0 ? Dim::unknown() : Dim(size));
  return shape;
}

}  // namespace netgraft::paddle
