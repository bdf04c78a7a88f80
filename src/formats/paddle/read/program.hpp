// What both of Paddle's program formats are read into: statements over variables that may be assigned again.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft::paddle {

inline constexpr int kDeepestBlock = 64;
/// What Paddle's tracer puts in a variable that one path through a branch or loop never assigns.
inline constexpr double kUnassigned = 1.77113e27;

/// Element types as Paddle 3's JSON names them.
inline constexpr auto kPirTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"0.t_bool", DType::Bool},
    {"0.t_i8", DType::Int8},
    {"0.t_ui8", DType::UInt8},
    {"0.t_i16", DType::Int16},
    {"0.t_i32", DType::Int32},
    {"0.t_i64", DType::Int64},
    {"0.t_bf16", DType::BFloat16},
    {"0.t_f16", DType::Float16},
    {"0.t_f32", DType::Float32},
    {"0.t_f64", DType::Float64},
    {"0.t_c64", DType::Complex64},
    {"0.t_c128", DType::Complex128},
    {"0.t_f8e4m3fn", DType::Float8E4M3FN},
    {"0.t_f8e5m2", DType::Float8E5M2},
});

struct Block;

/// A branch has its condition as the operand, and two blocks that yield its results. A loop has its condition and its
/// state as operands, and one block that takes the state and yields both again.
struct Statement {
  std::string op;
  std::string name;
  /// An empty name is an omitted operand, or a result that goes nowhere.
  Strings operands;
  Strings results;
  Attributes attributes;
  std::vector<Block> blocks;
};

struct Block {
  Strings arguments;
  std::vector<Statement> statements;
  Strings results;
};

struct Program {
  /// Its arguments and results are the model's inputs and outputs.
  Block main;
  Strings output_names;
  /// As the file states them. Ranks hold, but sizes may be stale.
  std::unordered_map<std::string, Type> types;
  /// In the order of a combined parameter file.
  std::set<std::string> parameters;

  Type type_of(const std::string& variable) const;
  /// Adds the statement that makes one operand of several variables, and returns the name of that operand.
  std::string combine(Block& block, Strings variables, std::string name = "");

 private:
  int lists_ = 0;
};

/// Judge the first bytes of a file.
bool is_program_desc(std::string_view content);
bool is_pir(std::string_view content);
Program parse_program_desc(std::string_view content, const Strings& slotted_operators = {});
Program parse_pir(std::string_view content);

/// A ProgramDesc spells if-else as two conditional blocks and a choice among their results. This makes it one branch.
void join_branches(Block& block);

using Parameters = std::map<std::string, Tensor>;
/// Gives every assignment a value of its own, and makes branches and loops yield the outer variables that they assign.
void build_graph(const Program& program, const Parameters& parameters, Graph& graph);

/// Paddle's numbers for element types, as ProgramDesc and parameter files have them. Undefined if ONNX has none.
DType dtype_from_code(int64_t code);
int64_t code_of(DType dtype);
/// -1 is an unknown size.
Shape shape_from(const Ints& sizes);

}  // namespace netgraft::paddle
