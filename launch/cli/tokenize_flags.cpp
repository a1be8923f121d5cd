#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {

Flag tokenizer_flag(DataConfig& config) {
  return {"tokenizer", "PATH", "a tokenizer.json, or its folder (default: the one beside --init)",
          setters::path(config.tokenizer)};
}

std::vector<FlagGroup> tokenize_flags(RunConfig& run) { return {rank_flags(run.device, run.comm)}; }

void check_tokenize_flags(RunConfig& /*run*/) {}

}  // namespace ringfuse::launch
