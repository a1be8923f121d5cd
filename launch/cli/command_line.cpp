#include <algorithm>
#include <numeric>
#include <sstream>
#include <utility>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/cli/config_file.hpp>
#include <ringfuse/launch/config/parse_value.hpp>

namespace ringfuse::launch {
namespace {

namespace po = boost::program_options;

/// A flag's value, and where it was given: "--lr" or "run.conf:3: lr".
struct Assignment {
  const Flag* flag;
  std::string value;
  std::string place;
};

po::options_description describe_group(const FlagGroup& group) {
  po::options_description description(group.title, 100, 60);
  for (const Flag& flag : group.flags) {
    if (flag.placeholder.empty()) {
      description.add_options()(flag.name.c_str(), flag.help.c_str());
    } else {
      description.add_options()(flag.name.c_str(), po::value<std::string>()->value_name(flag.placeholder),
                                flag.help.c_str());
    }
  }
  return description;
}

po::options_description describe_all(const CommandLine& line) {
  po::options_description all(100, 60);
  for (const FlagGroup& group : line.groups) all.add(describe_group(group));
  return all;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

const Flag* find_flag(const CommandLine& line, std::string_view name) {
  for (const FlagGroup& group : line.groups) {
    const auto found = std::ranges::find(group.flags, name, &Flag::name);
    if (found != group.flags.end()) return &*found;
  }
  return nullptr;
}

/// Suggests what to try instead of an unknown flag.
std::string advice_on(const CommandLine& line, std::string_view name) {
  std::string advice = fmt::format("See {} --help", line.command);
  if (find_flag(line, name) == nullptr && line.other_commands_flags.contains(std::string(name)))
    return "It belongs to another command. " + advice;
  std::size_t best = std::min<std::size_t>(3, name.size());
  for (const FlagGroup& group : line.groups) {
    for (const Flag& flag : group.flags) {
      const bool abbreviates = name.size() > 2 && flag.name.starts_with(name);
      const std::size_t distance = abbreviates ? 1 : edit_distance(name.substr(0, 64), flag.name);
      if (distance >= best) continue;
      best = distance;
      advice = fmt::format("Did you mean --{}?", flag.name);
    }
  }
  return advice;
}

std::vector<Assignment> read_arguments(const CommandLine& line, const std::vector<std::string>& arguments) {
  // No abbreviations: a flag added later would change what they mean.
  constexpr int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
  std::vector<po::option> given;
  try {
    given =
        po::command_line_parser(arguments).options(describe_all(line)).style(style).allow_unregistered().run().options;
  } catch (const po::error& error) {
    throw InputError(fmt::format("{}. See {} --help", error.what(), line.command));
  }

  std::vector<Assignment> assignments;
  for (const po::option& option : given) {
    const std::string word = option.original_tokens.empty() ? option.string_key : option.original_tokens[0];
    const Flag* flag = find_flag(line, option.string_key);
    if (option.position_key >= 0) {
      throw InputError(
          fmt::format("unexpected argument '{}'. Every value follows a flag, and a pattern needs quotes; see {} --help",
                      word, line.command));
    }
    if (flag == nullptr) {
      const std::string_view name = std::string_view(word).substr(0, word.find('='));
      throw InputError(fmt::format("unknown flag {}. {}", name,
                                   advice_on(line, name.substr(std::min(name.find_first_not_of('-'), name.size())))));
    }
    const std::string value = option.value.empty() ? "true" : option.value[0];
    if (option.original_tokens.size() > 1 && value.starts_with("--") && !flag->takes_flags) {
      throw InputError(fmt::format("{} needs a value, but {} follows it. See {} --help", word, value, line.command));
    }
    assignments.push_back({flag, value, "--" + flag->name});
  }
  return assignments;
}

std::vector<Assignment> read_config(const CommandLine& line, const std::string& path) {
  std::vector<Assignment> assignments;
  for (const ConfigEntry& entry : read_config_file(path)) {
    const std::string place = fmt::format("{}:{}: {}", path, entry.line, entry.name);
    const Flag* flag = find_flag(line, entry.name);
    if (flag == nullptr && line.other_commands_flags.contains(entry.name)) continue;
    if (flag == nullptr) throw InputError(fmt::format("{} is no option. {}", place, advice_on(line, entry.name)));
    if (flag->name == CommandLine::config_flag) throw InputError(place + ": config files do not nest. Merge the two");
    if (!entry.value && !flag->placeholder.empty()) {
      throw InputError(fmt::format("{} needs a value. Write {} = {}", place, flag->name, flag->placeholder));
    }
    assignments.push_back({flag, entry.value.value_or("true"), place});
  }
  return assignments;
}

const Assignment* last_of(const std::vector<Assignment>& assignments, std::string_view name) {
  const auto found = std::find_if(assignments.rbegin(), assignments.rend(),
                                  [&](const Assignment& each) { return each.flag->name == name; });
  return found == assignments.rend() ? nullptr : &*found;
}

void apply(const std::vector<Assignment>& assignments) {
  for (const auto& [flag, value, place] : assignments) {
    if (last_of(assignments, flag->excludes) != nullptr) {
      throw InputError(fmt::format("{} and --{} are mutually exclusive. Give one of them", place, flag->excludes));
    }
    try {
      if (value.empty() && !flag->takes_flags) throw InputError("expected a value");
      if (flag->set) flag->set(value);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}, but got '{}'", place, error.what(), value));
    }
  }
}

}  // namespace

void CommandLine::parse(const std::vector<std::string>& arguments) const {
  const std::vector<Assignment> given = read_arguments(*this, arguments);
  std::vector<Assignment> merged;
  const auto override_with = [&merged](const std::vector<Assignment>& later) {
    std::erase_if(merged, [&](const Assignment& each) {
      return last_of(later, each.flag->name) != nullptr || last_of(later, each.flag->excludes) != nullptr;
    });
    merged.insert(merged.end(), later.begin(), later.end());
  };
  for (const Assignment& each : given) {
    if (each.flag->name == config_flag && !each.value.empty())
      override_with(read_config(*this, parse_path(each.value)));
  }
  override_with(given);
  apply(merged);
}

std::string CommandLine::describe() const {
  std::ostringstream text;
  text << describe_all(*this);
  return text.str();
}

}  // namespace ringfuse::launch
