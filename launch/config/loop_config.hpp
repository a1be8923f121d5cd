#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/models/blueprint.hpp>

namespace ringfuse::launch {

/// The batches of the training loop, and its length.
struct LoopConfig {
  /// The length of a run that its caller ends: a benchmark, or a Trainer without --steps.
  static constexpr std::int64_t endless = 1'000'000'000;

  std::optional<std::int64_t> batch_size;  ///< For each rank.
  std::optional<std::int64_t> global_batch;
  std::int64_t accumulate = 1;
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> steps;
  bool no_shuffle = false;
  std::optional<std::int64_t> eval_every;  ///< In steps; 0 is only at the end, and unset is each epoch.
  std::optional<std::int64_t> patience;

  std::int64_t global_batch_on(int ranks, const models::Recipe& recipe) const {
    return batch_size ? *batch_size * ranks : global_batch.value_or(recipe.global_batch);
  }
};

}  // namespace ringfuse::launch
