#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/generate_config.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/config/tool_config.hpp>

namespace ringfuse::launch {

/// What a command line says. A command reads only the sections that it has flags for.
struct ParsedFlags {
  explicit ParsedFlags(const Registry& registry = Registry::built_in());

  RunConfig run;
  BenchConfig bench;
  DoctorConfig doctor;
  GenerateConfig generate;
  EstimateConfig estimate;
};

/// A command's table of flags, whose setters write to `flags`.
CommandLine command_line(Command command, ParsedFlags& flags);

/// Parses and checks a command's arguments. Throws InputError.
ParsedFlags parse_flags(Command command, const std::vector<std::string>& arguments,
                        const Registry& registry = Registry::built_in());

}  // namespace ringfuse::launch
