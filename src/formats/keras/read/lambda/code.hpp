// A function's bytecode, in one instruction set for all versions of Python.
#pragma once

#include "formats/keras/read/lambda/object.hpp"

namespace netgraft::keras::python {

/// Versions whose bytecode is read alike.
enum class Dialect : uint8_t { Python27, Python35, Python36To37, Python38To39, Python310, Python311To312, Python313 };

/// In the order of BINARY_OP's argument. Python 2's `/` floors integers.
enum class Arithmetic : uint8_t {
  Add,
  And,
  FloorDivide,
  ShiftLeft,
  MatMul,
  Multiply,
  Modulo,
  Or,
  Power,
  ShiftRight,
  Subtract,
  Divide,
  Xor,
  ClassicDivide,
};

/// In the order of COMPARE_OP's argument.
enum class Comparison : uint8_t { Less, LessEqual, Equal, NotEqual, Greater, GreaterEqual, In, NotIn, Is, IsNot };

/// Each works on the stack as CPython's instruction of a like name does, but a callable is always one item.
enum class Op : uint8_t {
  Unsupported,
  Nothing,
  Pop,
  Copy,
  Swap,
  Rotate,
  LoadNone,
  LoadConstant,
  LoadVariable,
  LoadAndClear,
  LoadCell,
  StoreVariable,
  LoadGlobal,
  LoadAttribute,
  ImportName,
  ImportFrom,
  Negative,
  Invert,
  Not,
  Binary,
  InPlace,
  Compare,
  Subscript,
  StoreSubscript,
  BuildTuple,
  BuildList,
  BuildSlice,
  BuildDict,
  BuildDictWithKeys,
  JoinLists,
  Append,
  Extend,
  MergeDict,
  ListToTuple,
  Unpack,
  UnpackStarred,
  GetIterator,
  ForEach,
  Jump,
  JumpIfFalse,
  JumpIfTrue,
  MakeFunction,
  SetFunctionAttribute,
  Call,
  CallWithNames,
  CallWithPairs,
  CallUnpacked,
  Yield,
  Return,
  Raise,
};

/// Flags in the argument of CallWithPairs, above the counts of positional and keyword arguments.
inline constexpr uint32_t kCallHasStar = 1U << 16U;
inline constexpr uint32_t kCallHasDoubleStar = 1U << 17U;

struct Instruction {
  Op op;
  /// For a jump, the index of an instruction.
  uint32_t argument = 0;
  /// CPython's, for messages. Empty if it has none for the number in `argument`.
  std::string_view name;
};

struct Code {
  std::string_view name;
  size_t positional_count = 0;
  size_t keyword_only_count = 0;
  bool has_star = false;
  bool has_double_star = false;
  bool is_generator = false;
  Objects constants;
  std::vector<std::string_view> names;
  /// The parameters come first, and the free variables last.
  std::vector<std::string_view> variables;
  size_t free_count = 0;
  std::vector<Instruction> instructions;

  /// As they are stored. Up to Python 3.10, cells are numbered apart from the other variables.
  std::string_view bytecode;
  std::string_view line_table;
  std::string_view variable_kinds;
  std::vector<uint32_t> variables_of_cells;
};

/// Reads what marshal.dumps() made of a code object, as data. The first is that one, and the others are those inside
/// it. They point into `bytes`.
std::deque<Code> unmarshal(std::string_view bytes, Heap& heap);
/// Fills in the instructions.
void decode_bytecode(Code& code, Dialect dialect);

}  // namespace netgraft::keras::python
