// Turns each version's bytecode into the common instructions.
#include <algorithm>

#include "formats/keras/read/lambda/opcodes.hpp"

namespace netgraft::keras::python {
namespace {

/// The flags of MAKE_FUNCTION, in the order of their operands from the top of the stack.
constexpr uint32_t kClosureFlag = 8;
constexpr uint32_t kDefaultsFlag = 1;

bool is_jump(Op op) { return op == Op::Jump || op == Op::JumpIfFalse || op == Op::JumpIfTrue || op == Op::ForEach; }

class Decoder {
 public:
  Decoder(Code& code, Dialect dialect) : code_(code), dialect_(dialect) {}

  void run() {
    std::map<uint32_t, uint32_t> indices;
    while (end_ < code_.bytecode.size()) {
      indices[end_] = code_.instructions.size();
      const Opcode* opcode = read_instruction();
      if (opcode == nullptr) {
        add(Op::Unsupported, number_);
      } else if (!add_expansion() && !add_old_form()) {
        add_single(*opcode);
      }
    }
    for (Instruction& instruction : code_.instructions) {
      if (!is_jump(instruction.op)) continue;
      require(indices.contains(instruction.argument), "its bytecode is damaged: {} has no target", instruction.name);
      instruction.argument = indices[instruction.argument];
    }
  }

 private:
  bool has_words() const { return dialect_ >= Dialect::Python36To37; }
  bool has_caches() const { return dialect_ >= Dialect::Python311To312; }

  uint32_t next_byte() {
    require(end_ < code_.bytecode.size(), "its bytecode is cut short");
    return static_cast<uint8_t>(code_.bytecode[end_++]);
  }

  const Opcode* read_instruction() {
    constexpr uint32_t kFirstWithArgument = 90;
    argument_ = 0;
    const Opcode* opcode = nullptr;
    do {
      number_ = next_byte();
      opcode = find_opcode(number_, dialect_);
      name_ = opcode != nullptr ? opcode->name : "";
      if (has_words()) {
        argument_ = (argument_ << 8U) | next_byte();
      } else if (number_ >= kFirstWithArgument || number_ == '/') {
        argument_ = (argument_ << 16U) | next_byte();
        argument_ |= next_byte() << 8U;
      }
    } while (name_ == "EXTENDED_ARG");
    // Words of zeros are the instruction's inline cache. Their number tells Python 3.11's forms from 3.12's.
    for (caches_ = 0; has_caches() && code_.bytecode.substr(end_).starts_with(std::string_view("\0\0", 2)); end_ += 2)
      ++caches_;
    return opcode;
  }

  void add(Op op, uint32_t argument = 0) { code_.instructions.push_back({op, argument, name_}); }
  void add(Op op, Comparison comparison) { add(op, std::to_underlying(comparison)); }

  /// In bytes.
  uint32_t jump_target() const {
    const uint32_t distance = dialect_ >= Dialect::Python310 ? 2 * argument_ : argument_;
    if (name_.contains("BACKWARD")) return end_ - distance;
    const bool is_relative = has_caches() || name_ == "JUMP_FORWARD" || name_ == "FOR_ITER";
    return is_relative ? end_ + distance : distance;
  }

  /// Python 3.13 has no instruction of its own for loading a cell.
  void add_load(uint32_t variable) {
    constexpr uint8_t kCellOrFree = 0xc0;
    const bool is_cell = dialect_ == Dialect::Python313 && variable < code_.variable_kinds.size() &&
                         (static_cast<uint8_t>(code_.variable_kinds[variable]) & kCellOrFree) != 0;
    add(is_cell ? Op::LoadCell : Op::LoadVariable, variable);
  }

  void add_make_function() {
    if (!has_caches() && dialect_ != Dialect::Python27) add(Op::Pop);  // The qualified name.
    add(Op::MakeFunction);
    if (has_words()) {
      for (uint32_t flag = kClosureFlag; flag != 0 && dialect_ != Dialect::Python313; flag >>= 1U) {
        if ((argument_ & flag) != 0) add(Op::SetFunctionAttribute, flag);
      }
      return;
    }
    if (name_ == "MAKE_CLOSURE") add(Op::SetFunctionAttribute, kClosureFlag);
    // The low byte counts the defaults, which lie loose on the stack. The others count what isn't supported.
    if (argument_ > UINT8_MAX) add(Op::Unsupported);
    add(Op::Rotate, argument_ + 1);
    add(Op::BuildTuple, argument_);
    add(Op::Swap, 2);
    add(Op::SetFunctionAttribute, kDefaultsFlag);
  }

  void add_call() {
    const std::vector<Instruction>& before = code_.instructions;
    if (!before.empty() && before.back().name == "KW_NAMES") return add(Op::CallWithNames, argument_);
    // A comprehension's function gets its iterator in the place of `self`, which isn't counted.
    add(Op::Call, !before.empty() && before.back().op == Op::GetIterator ? 1 : argument_);
  }

  /// For what takes several instructions, or one that depends on the argument.
  bool add_expansion() {
    constexpr uint32_t kUnaryPositive = 5;
    constexpr uint32_t kListToTuple = 6;
    constexpr uint32_t kInPlaceOffset = 13;
    if (name_ == "BINARY_OP") {
      add(argument_ < kInPlaceOffset ? Op::Binary : Op::InPlace, argument_ % kInPlaceOffset);
    } else if (name_ == "BINARY_SLICE") {
      add(Op::BuildSlice, 2);
      add(Op::Subscript);
    } else if (name_.starts_with("BUILD_TUPLE_UNPACK") && dialect_ != Dialect::Python310) {
      add(Op::JoinLists, argument_);
      add(Op::ListToTuple);
    } else if (name_ == "CALL") {
      add_call();
    } else if (name_ == "CALL_INTRINSIC_1" && (argument_ == kListToTuple || argument_ == kUnaryPositive)) {
      if (argument_ == kListToTuple) add(Op::ListToTuple);
    } else if (name_ == "CONTAINS_OP") {
      add(Op::Compare, argument_ == 0 ? Comparison::In : Comparison::NotIn);
    } else if (name_ == "IS_OP") {
      add(Op::Compare, argument_ == 0 ? Comparison::Is : Comparison::IsNot);
    } else if (name_ == "DUP_TOP_TWO" || (name_ == "DUP_TOPX" && argument_ == 2)) {
      add(Op::Copy, 2);
      add(Op::Copy, 2);
    } else if (name_ == "END_FOR") {
      // ForEach has taken the iterator off, but Python 3.13 goes on to pop it.
      if (dialect_ == Dialect::Python313) add(Op::LoadNone);
    } else if (name_.ends_with("_OR_POP")) {
      add(Op::Copy, 1);
      add(name_.contains("TRUE") ? Op::JumpIfTrue : Op::JumpIfFalse, jump_target());
      add(Op::Pop);
    } else if (name_ == "POP_JUMP_IF_NONE" || name_ == "POP_JUMP_IF_NOT_NONE") {
      add(Op::LoadNone);
      add(Op::Compare, Comparison::Is);
      add(name_ == "POP_JUMP_IF_NONE" ? Op::JumpIfTrue : Op::JumpIfFalse, jump_target());
    } else if (name_ == "LOAD_FAST") {
      add_load(argument_);
    } else if (name_ == "LOAD_FAST_LOAD_FAST") {
      add_load(argument_ >> 4U);
      add_load(argument_ & 15U);
    } else if (name_ == "STORE_FAST_LOAD_FAST") {
      add(Op::StoreVariable, argument_ >> 4U);
      add_load(argument_ & 15U);
    } else if (name_ == "STORE_FAST_STORE_FAST") {
      add(Op::StoreVariable, argument_ >> 4U);
      add(Op::StoreVariable, argument_ & 15U);
    } else if (name_ == "MAKE_FUNCTION" || name_ == "MAKE_CLOSURE") {
      add_make_function();
    } else if (name_ == "RETURN_CONST") {
      add(Op::LoadConstant, argument_);
      add(Op::Return);
    } else if (name_ == "TO_BOOL") {
      add(Op::Not);
      add(Op::Not);
    } else {
      return false;
    }
    return true;
  }

  /// For what only Python 2.7 and 3.5 have, or do otherwise.
  bool add_old_form() {
    if (has_words()) return false;
    if (name_.starts_with("CALL_FUNCTION")) {
      const bool has_both = name_.ends_with("_EX") || name_.ends_with("_VAR_KW");
      add(Op::CallWithPairs, (argument_ & UINT16_MAX) | (has_both || name_.ends_with("_VAR") ? kCallHasStar : 0) |
                                 (has_both || name_.ends_with("_KW") ? kCallHasDoubleStar : 0));
    } else if (name_.starts_with("SLICE+")) {
      if (name_ == "SLICE+0") add(Op::LoadNone);
      if (name_ != "SLICE+3") add(Op::LoadNone);
      if (name_ == "SLICE+2") add(Op::Swap, 2);
      add(Op::BuildSlice, 2);
      add(Op::Subscript);
    } else if (name_ == "BUILD_MAP" && dialect_ == Dialect::Python27) {
      add(Op::BuildDict, 0);
    } else if (name_ == "STORE_MAP") {
      add(Op::Copy, 3);
      add(Op::Swap, 2);
      add(Op::StoreSubscript);
    } else {
      return false;
    }
    return true;
  }

  uint32_t common_argument(Op op) const {
    if (is_jump(op)) return jump_target();
    if (!has_caches()) {
      if (!name_.ends_with("_DEREF") && op != Op::LoadCell) return argument_;
      require(argument_ < code_.variables_of_cells.size(), "its bytecode is damaged: {} has no variable", name_);
      return code_.variables_of_cells[argument_];
    }
    // The low bits only say how the interpreter goes on.
    constexpr int kAttributeCaches311 = 4;
    if (op == Op::LoadGlobal || (name_ == "LOAD_ATTR" && caches_ != kAttributeCaches311)) return argument_ >> 1U;
    if (op == Op::Compare && caches_ == 1) return argument_ >> (dialect_ == Dialect::Python313 ? 5U : 4U);
    return argument_;
  }

  void add_single(const Opcode& opcode) {
    // Each variable has one cell for the whole call. Only an inlined comprehension makes one later.
    if (name_ == "MAKE_CELL" && !code_.instructions.empty()) return add(Op::Unsupported);
    if (opcode.op != Op::Nothing) add(opcode.op, opcode.argument ? *opcode.argument : common_argument(opcode.op));
  }

  Code& code_;
  Dialect dialect_;
  /// Of the instruction that was read last.
  uint32_t end_ = 0;
  uint32_t number_ = 0;
  uint32_t argument_ = 0;
  int caches_ = 0;
  std::string_view name_;
};

}  // namespace

void decode_bytecode(Code& code, Dialect dialect) { Decoder(code, dialect).run(); }

}  // namespace netgraft::keras::python
