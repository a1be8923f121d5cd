#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {

/// What a command asks of its folder.
struct RunRequest {
  std::filesystem::path path;
  comm::Settings settings;
  SettingsChange::Leeway leeway{};
  std::optional<std::int64_t> keep_checkpoints{};  ///< Without it, as many as before.
};

/// Where a command takes an earlier attempt up.
struct StartingPoint {
  CheckpointStore::Search search;

  /// Set if the run has diverged, and goes back to before this step under gentler settings.
  std::optional<std::int64_t> healthy_until{};
  std::vector<std::int64_t> diverged_steps{};  ///< Of the checkpoints that it leaves behind.
};

/// For a store that has checkpoints. `healthy_until` is what a job that diverged has noted. It changes nothing, and
/// throws InputError if all are damaged or the run cannot go on under these settings.
StartingPoint find_starting_point(const CheckpointStore& store, const RunRequest& request,
                                  std::optional<std::int64_t> healthy_until);

}  // namespace ringfuse::launch
