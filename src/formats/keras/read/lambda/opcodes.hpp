// CPython's opcodes, by version.
#pragma once

#include "formats/keras/read/lambda/code.hpp"

namespace netgraft::keras::python {

struct Opcode {
  std::string_view name;
  /// In Python 2.7, 3.5 to 3.10, 3.11 to 3.12, and 3.13. 0 where there is none.
  std::array<uint8_t, 4> numbers;
  /// What it does in all of them. The decoder goes by the name for those that take more than one instruction.
  Op op = Op::Unsupported;
  /// In place of the stored one.
  std::optional<uint32_t> argument;
};

/// Null for a number that the table lacks.
const Opcode* find_opcode(uint8_t number, Dialect dialect);

}  // namespace netgraft::keras::python
