#pragma once

#include <cstdint>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/loss_history.hpp>

namespace ringfuse::launch {

/// What the results say of the steps so far, whichever jobs took them.
struct RunTotals {
  double seconds = 0;
  double input_wait = 0;
  std::int64_t skipped_samples = 0;
  double samples_per_s = 0;  ///< Of the latest job that took a step, as the next two.
  double flops_per_sample = 0;
  std::int64_t activation_bytes = 0;
  double loss = 0;  ///< Of the latest step that had one.
  std::int64_t bad_losses_in_a_row = 0;
  LossHistory losses{};
};

/// Collective. Rank 0's, with the longest wait, the most memory, the lowest speed and all ranks' skipped samples.
RunTotals reduce_totals(comm::World& world, const RunTotals& own);

}  // namespace ringfuse::launch
