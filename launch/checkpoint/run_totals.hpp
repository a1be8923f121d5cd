#pragma once

#include <cstdint>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/loss_history.hpp>
#include <ringfuse/launch/checkpoint/validation_history.hpp>

namespace ringfuse::launch {

/// A run's totals over all its steps so far, those of earlier jobs included. Checkpoints store them.
struct RunTotals {
  double seconds = 0;
  double input_wait = 0;
  std::int64_t skipped_samples = 0;
  double samples_per_s = 0;  ///< This and the next two are from the latest job that took a step.
  double flops_per_sample = 0;
  std::int64_t activation_bytes = 0;
  double loss = 0;  ///< From the latest step that had samples.
  std::int64_t bad_losses_in_a_row = 0;
  LossHistory losses{};
  ValidationHistory validations{};
};

/// Collective. Returns rank 0's totals, with any rank's worst wait, memory and speed, and the sum of skipped samples.
RunTotals reduce_totals(comm::World& world, const RunTotals& own);

}  // namespace ringfuse::launch
