#include <limits>
#include <set>

#include <fmt/format.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

Flag flag_of(const OwnFlag& own, const std::string& default_value) {
  if (bool* const* is_set = std::get_if<bool*>(&own.variable))
    return {own.name, "", own.help, setters::toggle(**is_set)};
  const std::string help = default_value.empty()
                               ? own.help
                               : fmt::format("{}{}(default: {})", own.help, own.help.empty() ? "" : " ", default_value);
  using Limits = std::numeric_limits<std::int64_t>;
  if (std::int64_t* const* whole = std::get_if<std::int64_t*>(&own.variable))
    return {own.name, "N", help, setters::integer(**whole, Limits::min(), Limits::max())};
  if (double* const* real = std::get_if<double*>(&own.variable))
    return {own.name, "X", help, setters::number(**real, "a number in fp32's range", [](double) { return true; })};
  return {own.name, "TEXT", help, setters::path(*std::get<std::string*>(own.variable))};
}

std::set<std::string> flags_for_built_in_formats() {
  DataConfig unused;
  std::set<std::string> names{"classes", "vocabulary", "seq-len", "tokenizer"};
  for (const FlagGroup& group : {data_flags(unused), image_flags(unused)}) {
    for (const Flag& flag : group.flags) names.insert(flag.name);
  }
  names.erase("workers");
  return names;
}

}  // namespace

void add_program_flags(const Registry& registry, std::vector<FlagGroup>& groups) {
  FlagGroup own{"Options of " + registry.command(), {}};
  std::set<std::string> hidden = registry.has_own_data() ? flags_for_built_in_formats() : std::set<std::string>();
  for (const OwnFlag& flag : registry.program().flags) {
    own.flags.push_back(flag_of(flag, registry.own_flag_defaults().at(own.flags.size()).second));
    hidden.insert(flag.name);
  }
  for (FlagGroup& group : groups) std::erase_if(group.flags, [&](const Flag& f) { return hidden.contains(f.name); });
  groups.insert(groups.begin(), own);
  std::erase_if(groups, [](const FlagGroup& group) { return group.flags.empty(); });
}

}  // namespace ringfuse::launch
