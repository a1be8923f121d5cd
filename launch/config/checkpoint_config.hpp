#pragma once

#include <cstdint>
#include <optional>

namespace ringfuse::launch {

/// When checkpoints are saved, and how many stay.
struct CheckpointConfig {
  static constexpr std::int64_t fewest_kept = 2;

  bool is_off = false;
  std::int64_t every_steps = 0;         ///< 0 is never.
  std::optional<double> every_minutes;  ///< 0 is never. Unset, it follows the cost of a save and the failures.
  std::optional<std::int64_t> keep;
  bool is_blocking = false;
  std::optional<double> time_limit;  ///< In seconds.
};

}  // namespace ringfuse::launch
