#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Parses a command line and its config files against a table of flags; flags.hpp lists the tables. Every failure is an
// InputError.

namespace ringfuse::launch {

struct Flag {
  std::string name;
  std::string placeholder;  ///< As in "--lr X". A switch has none, and gets "true" unless a config file says otherwise.
  std::string help;
  std::function<void(const std::string& value)> set;  ///< Throws an InputError that says what it expects.
  std::string excludes{};                             ///< A flag that this one excludes, as --epochs does --steps.
  bool takes_flags = false;                           ///< Its value is free text, which may be empty or start with --.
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
  std::set<std::string> other_commands_flags;  ///< Other commands' flags, which a shared config file may hold.

  /// Sets the config files' flags, in order, and then the command line's. The last value of a flag wins.
  void parse(const std::vector<std::string>& arguments) const;

  std::string describe() const;
};

}  // namespace ringfuse::launch
