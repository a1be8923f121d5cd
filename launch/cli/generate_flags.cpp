#include <ringfuse/launch/cli/flags.hpp>

namespace ringfuse::launch {

std::vector<FlagGroup> generate_flags(RunConfig& run, GenerateConfig& /*config*/) {
  return {rank_flags(run.device, run.comm)};
}

void check_generate_flags(RunConfig& /*run*/, GenerateConfig& /*config*/) {}

}  // namespace ringfuse::launch
