#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/profile/measurement.hpp>

namespace ringfuse::launch {

/// Accounts for the steps of all ranks.
///
/// The ranks leave an exchange together, so the one that came last spent the least time in it. That time is the exposed
/// communication, and the rest of another rank's is its wait for slower ones. This needs no common clock: only each
/// step's minimum, which the ranks work out in the background, for a window of steps at a time.
///
/// Where the clock's events would take more than 0.3% of a step, as they may on a GPU, only some steps are sampled. The
/// others' time is split in the same proportions.
class StepProfiler {
 public:
  /// Both outlive it.
  StepProfiler(comm::Engine& engine, const comm::BucketPlan& plan, std::int64_t micro_batches);

  /// All ranks call these alike. The batch is this rank's.
  void begin_step();
  void add_batch(std::int64_t samples, double seconds_reading) {
    totals_.samples += samples;
    totals_.seconds_reading += seconds_reading;
  }

  /// Collective, and waits for the device. Fills in the steps, ranks and buckets since the last call.
  void close(Measurement& measurement);

 private:
  struct Totals {
    std::int64_t steps = 0;
    std::int64_t sampled_steps = 0;
    std::int64_t samples = 0;
    double seconds_reading = 0;
    double unsampled_seconds = 0;
    StepBreakdown seconds;
    std::vector<double> lead_times;
  };

  void start_comparison();
  void finish_comparison();

  comm::Engine& engine_;
  const comm::BucketPlan& plan_;
  Totals totals_;
  std::int64_t steps_ = 0;
  std::int64_t steps_in_window_ = 0;
  std::int64_t window_ = 64;  ///< In sampled steps. The first ones are short, to settle the stride.
  std::int64_t stride_ = 1;
  std::optional<comm::Handle> comparison_;
};

}  // namespace ringfuse::launch
