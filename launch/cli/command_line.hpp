#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Reads flags from a command line and a config file, by a table. Every failure is an InputError.

namespace ringfuse::launch {

struct Flag {
  std::string name;
  std::string placeholder;  ///< As in "--lr X". A switch has none, and gets "true" unless a config file says otherwise.
  std::string help;
  std::function<void(const std::string& value)> set;  ///< Throws an InputError that says what it expects.
  std::string rival{};                                ///< Another way to say the same thing; only one may be given.
  bool takes_flags = false;                           ///< Its value is for another program, and may start with dashes.
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

struct CommandLine {
  /// The flag that names a config file. It needs no `set`.
  static constexpr std::string_view config_flag = "config";

  std::string command;  ///< As in "ringfuse train".
  std::vector<FlagGroup> groups;
  std::set<std::string> foreign_flags;  ///< Other commands' flags, which a shared config file may hold.

  /// Sets the config files' flags, in order, and then the command line's. The last value of a flag wins.
  void parse(const std::vector<std::string>& arguments) const;

  std::string describe() const;
};

// For `Flag::set`.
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
