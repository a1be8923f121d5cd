#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/comm/recording/core_meter.hpp>

namespace ringfuse::comm {

class BucketPlan;

/// Measures the step-time breakdown of all ranks.
///
/// The ranks leave the all-reduce together, so the one that came last spent the least time in it. That time is the
/// non-overlapped communication, and whatever more another rank spent is its wait for slower ranks. This needs no
/// common clock, only each step's minimum over the ranks, which they all-reduce in the background for a window of
/// steps.
///
/// If the clock's events would take more than 0.3% of a step, as they may on a GPU, only some steps are sampled. The
/// time of the other steps is split in the same proportions.
class StepProfiler {
 public:
  /// The engine outlives it, and so does the plan, if there is one.
  explicit StepProfiler(Engine& engine, const BucketPlan* plan = nullptr, std::int64_t micro_batches = 1);
  ~StepProfiler() { engine_.clock().split_core_wait(nullptr); }
  StepProfiler(const StepProfiler&) = delete;
  StepProfiler& operator=(const StepProfiler&) = delete;

  /// For a study: nothing is sent before `close`, the ranks may take different numbers of steps, and the waits for a
  /// core are told apart by phase.
  void start_study() { is_for_study_ = true; }

  /// For a program whose hooks cost more than the clock's events do.
  void set_seconds_per_mark(double seconds) { seconds_per_mark_ = seconds; }

  /// Collective. After `close`: samples as many steps as suit steps of this length.
  void fit_stride(double step_seconds);

  /// Every rank calls both in each step. `samples` counts this rank's only.
  void begin_step(Phase first = Phase::input);
  void add_batch(std::int64_t samples, double seconds_reading = 0) {
    totals_.samples += samples;
    totals_.seconds_reading += seconds_reading;
  }

  /// Leaves out the step that has begun, which has no batch yet.
  void abandon_step();

  /// Collective, and waits for the device. Fills in the steps, ranks and buckets since the last call.
  void close(Measurement& measurement);

 private:
  struct Totals {
    std::int64_t steps = 0;
    std::int64_t sampled_steps = 0;
    std::int64_t samples = 0;
    double seconds_reading = 0;
    double unsampled_seconds = 0;
    double core_wait_in_exchange = 0;
    StepBreakdown seconds;
    std::vector<double> lead_times;
  };

  void start_reduction();
  void finish_reduction();

  Engine& engine_;
  const BucketPlan* plan_;
  bool is_for_study_ = false;
  double seconds_per_mark_;
  double seconds_per_sampled_step_ = 0;
  Totals totals_;
  std::optional<CoreMeter> cores_;
  std::int64_t steps_ = 0;
  std::int64_t steps_in_window_ = 0;
  std::int64_t window_ = 64;  ///< In sampled steps. The first windows are short, so that the stride adapts early.
  std::int64_t stride_ = 1;   ///< One step in this many is sampled.
  std::optional<Handle> reduction_;
};

}  // namespace ringfuse::comm
