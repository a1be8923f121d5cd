#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/checkpoint/run_totals.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// Of a checkpoint's folder as a whole. Adding a field that may be missing does not change it.
inline constexpr std::int64_t checkpoint_format_version = 1;

/// All of a checkpoint but its tensors.
struct Manifest {
  comm::Settings settings;
  std::int64_t ranks = 1;
  std::string device;
  std::int64_t global_batch = 0;
  std::int64_t batch_size = 0;  ///< As the command gave it; 0 if that gave none.

  // Random values and samples follow from the seed and the step alone, so these only spell that state out.
  std::int64_t seed = 0;
  std::int64_t epoch = 0;  ///< Of the next step, from 1.
  std::int64_t next_sample = 0;

  optim::Counters counters;
  RunTotals totals;
  std::vector<optim::TensorRanges> ranges;

  std::int64_t step() const { return counters.steps; }
};

std::string to_json(const Manifest& manifest);

/// Throws an Error if it is not a manifest, and an InputError, which starts with `name`, if it is a newer release's.
Manifest parse_manifest(std::string_view text, std::string_view name);

/// Whether JSON text starts with `format_version` and `ringfuse`, as a manifest and all of ringfuse's JSON files do.
bool is_own_page(std::string_view start);

}  // namespace ringfuse::launch
