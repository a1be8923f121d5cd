#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ringfuse::launch {

enum class ProgressStyle : std::uint8_t { automatic, bar, plain, none };

struct TimelineConfig {
  static constexpr std::int64_t default_steps = 50;

  std::string path;  ///< Empty for no timeline.
  std::optional<std::int64_t> first_step;
  std::optional<std::int64_t> last_step;
};

/// Where results go, and what is logged.
struct OutputConfig {
  std::string folder;  ///< --out.
  std::int64_t log_every = 50;
  ProgressStyle progress = ProgressStyle::automatic;
  bool no_tensorboard = false;
  bool all_probabilities = false;  ///< For `predict`.
  TimelineConfig timeline;
};

}  // namespace ringfuse::launch
