#pragma once

#include <cstdint>
#include <optional>

namespace ringfuse::launch {

/// How a run saves memory. None of it changes the result.
struct MemoryConfig {
  static constexpr std::int64_t default_max_shard_bytes = std::int64_t{4} << 30;

  int zero = 0;
  bool recomputes = false;
  std::optional<std::int64_t> max_shard_bytes;

  /// One rank has nobody to share with.
  int stage_on(int ranks) const { return ranks > 1 ? zero : 0; }

  /// The size above which the final weights go into several files.
  std::int64_t largest_weight_file() const {
    return max_shard_bytes.value_or(zero > 0 ? default_max_shard_bytes : INT64_MAX);
  }
};

/// What `ringfuse estimate` is asked.
struct EstimateConfig {
  std::int64_t ranks = 1;
  std::optional<std::int64_t> memory;
  bool json = false;
};

}  // namespace ringfuse::launch
