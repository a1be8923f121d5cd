#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/launch/train/evaluation.hpp>

namespace ringfuse::launch {

/// How a job went on this rank.
struct Outcome {
  std::int64_t global_batch = 0;
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  double seconds = 0;
  double samples_per_s = 0;
  Throughput rate;
  std::int64_t activation_bytes = 0;  ///< The most that a step took of the device, beyond what lasts between steps.
  double input_wait = 0;              ///< In seconds.
  std::int64_t skipped_samples = 0;   ///< In training, by all ranks.
  std::optional<EvalResult> score;
};

/// Collective. The fields of summary.json. The speed is the slowest rank's; memory and waits are the largest.
Record summarize(comm::World& world, Device& device, const Options& options, const OpenData& data,
                 const Outcome& outcome);

/// `step_ms` and `peak_mib`, each by kind.
void add_accounts(Record& summary, const Measurement& measurement);

/// Collective.
double largest_peak_rss_mib(comm::World& world);

}  // namespace ringfuse::launch
