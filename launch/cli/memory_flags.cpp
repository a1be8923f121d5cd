#include <fmt/format.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

FlagGroup memory_flags(Command command, MemoryConfig& config) {
  FlagGroup group{"Memory (ringfuse estimate says what a rank needs)",
                  {{"zero", "STAGE",
                    "shard over the ranks, as ZeRO does: 0 nothing (default), 1 the optimizer's state and the master "
                    "weights, 2 the "
                    "gradients too, 3 the weights too",
                    choice<int>(config.zero, {"0", "1", "2", "3"})},
                   {"recompute", "", "keep only each block's input, and run the block again in backward",
                    toggle(config.recomputes)}}};
  if (command == Command::bench_train) return group;
  group.flags.push_back({"max-shard-size", "SIZE",
                         fmt::format("split the final weights into files of this size, as transformers does (default: "
                                     "{}G with --zero, else one file)",
                                     MemoryConfig::default_max_shard_bytes >> 30),
                         [&config](const std::string& value) { config.max_shard_bytes = parse_bytes(value); }});
  return group;
}

FlagGroup estimate_flags(EstimateConfig& config) {
  return {"Estimate (the other flags are those of train)",
          {{"ranks", "N", "the number of ranks (default: 1)", integer(config.ranks, 1, 1 << 16)},
           {"memory", "SIZE", "also give the cheapest settings with which a rank fits into SIZE, as in 80G",
            [&config](const std::string& value) { config.memory = parse_bytes(value); }},
           {"json", "", "print one line of JSON", toggle(config.json)}}};
}

}  // namespace ringfuse::launch
