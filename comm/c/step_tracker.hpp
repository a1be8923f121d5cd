#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>

#include <ringfuse/comm/recording/step_recorder.hpp>

namespace ringfuse::comm::c {

/// Follows the steps of a program that has its own training loop, for a study or a trace.
class StepTracker {
 public:
  /// What only the program knows.
  struct Job {
    std::string model;
    std::string libraries;
    std::string precision;
    std::int64_t parameters = 0;
    double flops_per_sample = 0;
    std::int64_t gpu_bytes = 0;
    int threads = 1;
  };

  /// Counts the time of its life as communication, if it holds up the program's steps.
  class Wait {
   public:
    /// `key` is that of the collective. `stream` is the one that will wait, if the collective may be on a GPU.
    Wait(StepTracker* tracker, const void* key, bool is_done, std::optional<void*> stream = std::nullopt);
    ~Wait();
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;

   private:
    StepTracker* tracker_ = nullptr;
    Phase before_ = Phase::other;
  };

  /// Collective. The engine outlives it.
  StepTracker(Engine& engine, bool has_nccl);

  bool is_in_study() const { return recorder_.has_value(); }

  /// One of RINGFUSE_STEP_*.
  int kind_of_step() const;
  void describe(Job job) { job_ = std::move(job); }

  /// Returns true once a study has its measurement, and the job should end.
  bool end_step(std::int64_t samples, Phase next, void* stream);
  void enter(Phase phase);

  /// Collective. For a program that ends before the study would end it.
  void close();

  /// The program has failed, so `close` must not take its steps for a measurement.
  void abandon() { recorder_.reset(); }

 private:
  /// The clock's events are on the engine's compute stream, which runs nothing here but waits for the program's.
  Phase enter_after_program(Phase phase);

  // Both are collective.
  Measurement finish_measurement(StepRecorder& recorder);
  void write_with_job(Measurement run, const std::string& path);

  Engine& engine_;
  bool has_nccl_;
  StepProfiler profiler_;
  std::optional<StepRecorder> recorder_;
  Job job_;
  std::int64_t steps_ = 0;
  std::optional<Measurement> measurement_;
  std::atomic<std::thread::id> thread_;  ///< The one that ends the steps.
  std::atomic<void*> stream_ = nullptr;
};

}  // namespace ringfuse::comm::c
