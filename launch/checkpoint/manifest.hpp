#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/checkpoint/run_totals.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// The newest version of a checkpoint's folder as a whole: 1 has whole tensors, and 2 has shards. Adding an optional
/// field does not change it.
inline constexpr std::int64_t checkpoint_format_version = 2;

/// A checkpoint's manifest.json: all its state except the tensors.
struct Manifest {
  bool is_sharded = false;
  comm::Settings settings;
  std::int64_t ranks = 1;
  std::string device;
  std::int64_t global_batch = 0;
  std::int64_t batch_size = 0;  ///< --batch-size; 0 if it was not given.

  // Random values and samples follow from the seed and the step alone, so these are only for information.
  std::int64_t seed = 0;
  std::int64_t epoch = 0;  ///< The next step's epoch, from 1.
  std::int64_t next_sample = 0;

  optim::Counters counters;
  RunTotals totals;
  std::vector<optim::TensorRanges> ranges;

  std::int64_t step() const { return counters.steps; }
};

std::string to_json(const Manifest& manifest);

/// Throws Error if the text is not a manifest, and an InputError that starts with `name` if a newer release wrote it.
Manifest parse_manifest(std::string_view text, std::string_view name);

/// Whether JSON text starts with `format_version` and `ringfuse`, as a manifest and all of ringfuse's JSON files do.
bool is_own_json(std::string_view start);

}  // namespace ringfuse::launch
