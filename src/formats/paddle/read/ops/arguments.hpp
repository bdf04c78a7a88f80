// Reads an operator's arguments, whichever way the file's generation passes them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "frontend/context.hpp"

namespace netgraft::paddle {

/// Whether the node is from a Paddle 3 program.
bool is_pir(const Context& c);
/// For an attribute that was renamed: `name` if the node has that, and otherwise `old_name`.
std::string_view either_name(const Context& c, std::string_view name, std::string_view old_name);

/// The tensors of an operand that is a list. Empty if the operand is omitted.
Values list_input(const Context& c, size_t index);
/// Throws if it is empty.
Values required_list(const Context& c, size_t index);

/// These take integers for reals, because Paddle stores a Scalar as whichever it was given.
double number_attr(Context& c, std::string_view name, std::optional<double> fallback = std::nullopt);
Reals numbers_attr(Context& c, std::string_view name);
/// A list of integers, or one alone.
Ints axes_attr(Context& c, std::string_view name, Ints fallback = {});
/// An element type by name or by Paddle's number. The fallback serves where it is missing, -1 or undefined.
DType type_attr(Context& c, std::string_view name, DType fallback);
/// From data_format or data_layout.
bool is_channels_last(Context& c);

// Many arguments are operand `index` in PIR, and in a ProgramDesc the attribute `name`, unless a tensor overrides it.

/// An int64 vector, from a tensor, a list of tensors or the attribute. Null if there is none of them.
Value* ints_argument(Context& c, size_t index, std::string_view name);
/// Throws if there is none of them.
Value* required_ints(Context& c, size_t index, std::string_view name);
/// A scalar of `dtype`.
Value* scalar_argument(Context& c, size_t index, std::string_view name, DType dtype, double fallback);
/// These throw unless the argument is known when converting.
Ints known_ints(Context& c, size_t index, std::string_view name, Ints fallback = {});
int64_t known_int(Context& c, size_t index, std::string_view name, int64_t fallback);
double known_number(Context& c, size_t index, std::string_view name, double fallback);

/// The attributes that may list a tensor's elements. Old files have one for each type.
inline constexpr auto kValueLists = std::to_array<std::string_view>(
    {"values", "bool_values", "fp16_values", "fp32_values", "fp64_values", "int32_values", "int64_values"});
/// The tensor that one of those and the attribute `shape` describe.
Value* listed_values(Context& c, DType dtype);

}  // namespace netgraft::paddle
