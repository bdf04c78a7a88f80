#include "formats/paddle/write/python_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

/// Python's keywords, the code's own globals, and the attributes of paddle.nn.Layer.
constexpr std::string_view kReserved =
    "False None True and as assert async await break class continue def del elif else except finally for from global "
    "if "
    "import in is lambda nonlocal not or pass raise return try while with yield "
    "F Path float folder main nn np paddle read self stored super weight "
    "add_module add_parameter add_sublayer apply astype backward bfloat16 buffers children clear_gradients cpu "
    "create_parameter create_tensor create_variable cuda double eval extra_repr feed fetch forward full_name "
    "get_buffer "
    "get_extra_state get_parameter get_sublayer get_submodule half layers load_dict load_state_dict model modules "
    "named_buffers "
    "named_children named_modules named_parameters named_sublayers parameters register_buffer register_forward_hook "
    "register_forward_post_hook register_forward_pre_hook register_module register_parameter register_state_dict_hook "
    "requires_grad_ set_dict set_state_dict set_sublayer set_submodule state_dict sublayers to to_static_state_dict "
    "train "
    "training type xpu zero_grad";

bool is_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }

}  // namespace

std::string Identifiers::take(std::string_view wish, std::string_view fallback) {
  constexpr size_t kLongest = 60;
  static const auto reserved = split(kReserved, ' ') | std::ranges::to<std::unordered_set>();
  std::string stem;
  for (const char letter : wish.substr(wish.size() - std::min(wish.size(), kLongest))) {
    if (is_letter(letter) || (letter >= '0' && letter <= '9')) {
      stem += letter;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty() || !is_letter(stem[0]))
    stem = stem.empty() ? std::string(fallback) : fmt::format("{}_{}", fallback, stem);
  std::string name = stem;
  // Files are named after these too, and some file systems ignore case.
  while (reserved.contains(name) || !taken_.insert(lowercase(name)).second)
    name = fmt::format("{}_{}", stem, ++counts_[stem]);
  return name;
}

std::string python_string(std::string_view text) { return fmt::format("{:?}", text); }
std::string python_list(const Ints& numbers) { return fmt::format("[{}]", fmt::join(numbers, ", ")); }

std::string python_real(double number) {
  if (!std::isfinite(number)) return fmt::format("float(\"{}\")", std::isnan(number) ? std::abs(number) : number);
  const std::string digits = fmt::format("{}", number);
  return digits.contains('.') || digits.contains('e') ? digits : digits + ".0";
}

std::string python_value(const AttributeValue& value, ParameterType type) {
  if (const auto* text = std::get_if<std::string>(&value)) return python_string(*text);
  if (const auto* list = std::get_if<Ints>(&value)) return python_list(*list);
  // The shortest digits that give the same float32.
  if (const auto* real = std::get_if<double>(&value))
    return python_real(parse_real(fmt::format("{}", static_cast<float>(*real))).value_or(*real));
  const int64_t number = std::get<int64_t>(value);
  if (type == ParameterType::ElementType) return python_string(name_of(dtype_from_onnx(number)));
  return type == ParameterType::Bool ? (number != 0 ? "True" : "False") : std::to_string(number);
}

}  // namespace netgraft::paddle
