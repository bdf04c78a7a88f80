// The JSON in model files. The library would cast any number to the integer that is asked for.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>

#include "platform/error.hpp"

namespace netgraft {

template <typename T, typename = void>
struct ExactConversion : nlohmann::adl_serializer<T> {};

template <std::signed_integral T>
struct ExactConversion<T> : nlohmann::adl_serializer<T> {
  static void from_json(const auto& json, T& integer) {
    const auto real = json.template get<double>();
    const bool fits = std::abs(real) < -static_cast<double>(std::numeric_limits<T>::min());
    require((json.is_number_integer() && sizeof(T) == sizeof(int64_t)) || (fits && real == std::floor(real)),
            "it has {} where an integer is needed", real);
    nlohmann::adl_serializer<T>::from_json(json, integer);
  }
};

using ModelJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                       std::allocator, ExactConversion>;

/// Takes NaN and Infinity as Python writes them. Deep nesting is refused here, so that the callers may recurse.
ModelJson parse_model_json(std::string_view text, int deepest = 200);

/// Runs `work`, and reports what the JSON library finds wrong as the file's `fault`.
decltype(auto) reading_json(std::string_view fault, const auto& work) {
  try {
    return work();
  } catch (const ModelJson::exception& error) {
    const std::string_view cause = error.what();
    fail("{} ({:.200})", fault, cause.substr(cause.find(' ') + 1));
  }
}

}  // namespace netgraft
