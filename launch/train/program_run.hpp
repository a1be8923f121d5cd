#pragma once

#include <functional>
#include <optional>
#include <string>

#include <ringfuse/comm/recording/step_recorder.hpp>
#include <ringfuse/launch/train/host_batches.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>
#include <ringfuse/launch/train/training_run.hpp>
#include <ringfuse/launch/train/whole_weights.hpp>

namespace ringfuse::launch {

/// A TrainingRun whose batches come from the program. Trainer describes its methods.
class ProgramRun {
 public:
  /// Collective. Both arguments outlive it.
  ProgramRun(comm::World& world, const RunConfig& config);

  const SampleForm& form() const { return run_.workload().data.own_form; }
  std::int64_t steps() const { return run_.steps(); }

  void step(const DescribeSamples& describe);

  /// Whether a scaling study has its measurement, and the program should end.
  bool has_ended_study() const { return has_ended_study_; }

  optim::StepReport result();

  /// `outputs` gives the array for that many values. It is not called if there are no samples.
  /// `describe_inputs` may throw, and the other ranks of a sharded model are still served.
  void predict(const std::function<HostArray()>& describe_inputs,
               const std::function<HostArray(std::int64_t values)>& outputs);

  /// Collective. If `check` throws on any rank, all throw its error.
  void check_on_all_ranks(const std::function<void()>& check);

  void save(const std::string& path);
  void checkpoint();
  void finish();

 private:
  models::Model& model() const { return *run_.workload().model; }

  void predict_samples(const HostArray& inputs, const std::function<HostArray(std::int64_t values)>& outputs);

  /// The outputs of a built-in model, whose memory does not grow with the samples. Throws InputError unless they are
  /// finite.
  std::vector<float> forward_in_pieces(const Tensor& inputs) const;

  /// Collective. Runs `write` on rank 0. Throws a JobError of bad input if the disk fails, so that the program may go
  /// on.
  void write_on_first_rank(const WeightsUser& write, const char* remedy);

  /// Collective. Writes model.safetensors to --out, so that --init takes that folder.
  void save_in_folder();

  /// Collective.
  void write_measurement(comm::StepRecorder& recorder);

  /// Undoes the averaging of `result`. Returns whether there was any.
  bool restore_own_statistics();

  comm::World& world_;
  const RunConfig& config_;
  Runtime runtime_;
  TrainingRun run_;
  HostBatches batches_;
  std::optional<comm::StepProfiler> profiler_;  ///< Both only in a scaling study.
  std::optional<comm::StepRecorder> recorder_;
  bool has_ended_study_ = false;
  std::optional<StatisticsBackup> own_statistics_;
  std::int64_t first_step_ = 0;
  std::int64_t failed_step_ = -1;  ///< The latest that could not be saved to --out. `finish` does not try it again.
};

}  // namespace ringfuse::launch
