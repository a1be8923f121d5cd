#pragma once

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/parse_value.hpp>

// Each makes a `Flag::set` that checks a value and stores it in a field.

namespace ringfuse::launch::setters {

using Setter = std::function<void(const std::string&)>;

inline constexpr std::int64_t billion = 1'000'000'000;

inline Setter path(std::string& field) {
  return [&field](const std::string& value) { field = parse_path(value); };
}

inline Setter toggle(bool& field) {
  return [&field](const std::string& value) { field = parse_switch(value); };
}

Setter integer(auto& field, std::int64_t lowest, std::int64_t highest = billion) {
  return [=, &field](const std::string& value) { field = parse_integer(value, lowest, highest); };
}

Setter number(auto& field, std::string_view expected, bool (*is_allowed)(double)) {
  return [=, &field](const std::string& value) { field = parse_number(value, expected, is_allowed); };
}

Setter not_negative(auto& field) {
  return number(field, "a number that is 0 or more", [](double x) { return x >= 0; });
}

Setter positive(auto& field) {
  return number(field, "a number above 0", [](double x) { return x > 0; });
}

Setter below_one(auto& field) {
  return number(field, "a number from 0 to below 1", [](double x) { return x >= 0 && static_cast<float>(x) < 1; });
}

inline Setter list(std::vector<std::string>& field) {
  return [&field](const std::string& value) { field = parse_list(value); };
}

/// For an enumeration whose values are in the order of `names`.
template <class Enum>
Setter choice(auto& field, const std::vector<std::string_view>& names) {
  return [=, &field](const std::string& value) { field = static_cast<Enum>(parse_choice(value, names)); };
}

Setter word(auto& field, const std::vector<std::string_view>& names) {
  return [=, &field](const std::string& value) { field = names[parse_choice(value, names)]; };
}

Setter float_type(auto& field) { return choice<DType>(field, {"fp32", "fp16", "bf16"}); }

}  // namespace ringfuse::launch::setters
