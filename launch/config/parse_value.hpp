#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Each reads the value of a flag or an environment variable, and throws an InputError that says what it expected.

namespace ringfuse::launch {

std::int64_t parse_integer(const std::string& text, std::int64_t lowest, std::int64_t highest);
double parse_number(const std::string& text, std::string_view expected, const std::function<bool(double)>& is_allowed);
std::size_t parse_choice(const std::string& text, const std::vector<std::string_view>& choices);
bool parse_switch(const std::string& text);

/// As in "a,b" or "a, b".
std::vector<std::string> parse_list(std::string text);

/// As in "4096", "64K", "32MiB" or "2g"; the units are powers of 1,024.
std::int64_t parse_bytes(const std::string& text);

/// In seconds, from sbatch's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
double parse_duration(const std::string& text);

/// Expands a leading "~/", which no shell has seen in a config file or after "--out=".
std::string parse_path(const std::string& text);

}  // namespace ringfuse::launch
