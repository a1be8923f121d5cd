#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/registry.hpp>
#include <ringfuse/launch/tools/study/process.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {

/// The flags of `ringfuse scale`.
struct ScaleRequest {
  std::string out;
  std::vector<std::int64_t> ranks;  ///< Rising. They follow from --nodes if that was given.
  std::int64_t ranks_per_node = 0;
  std::int64_t gpus_per_node = 0;
  std::vector<std::string> scalings{"weak", "strong"};
  std::vector<Setting> settings;
  std::int64_t repeats = 3;
  std::vector<GivenFlag> flags;  ///< For each run, by name.
  std::int64_t usual_batch = 0;  ///< The model's.
  std::vector<OtherNetwork> networks;

  Words launcher;
  bool uses_slurm = false;
  Words sbatch;
  bool runs_side_by_side = false;
  bool leaves_early = false;
  bool is_dry = false;
};

/// Throws InputError.
ScaleRequest parse_scale_request(const std::vector<std::string>& arguments, const Registry& registry);
std::string scale_help(const Registry& registry);

/// --network and --latency-us, which `report` has too.
FlagGroup prediction_flags(std::vector<OtherNetwork>& networks);

}  // namespace ringfuse::launch
