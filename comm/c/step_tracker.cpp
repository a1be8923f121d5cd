#include <algorithm>
#include <numeric>
#include <set>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/c/step_tracker.hpp>
#include <ringfuse/comm/ringfuse.h>
#include <ringfuse/core/io/file.hpp>

namespace ringfuse::comm::c {

StepTracker::Wait::Wait(StepTracker* tracker, const void* key, bool is_done, std::optional<void*> stream) {
  if (tracker == nullptr || tracker->thread_.load() == std::thread::id()) return;
  if (tracker->recorder_ && !tracker->engine_.clock().is_sampled()) return;
  const bool holds_gpu = tracker->engine_.gpu() != nullptr && stream == tracker->stream_.load();
  if (!holds_gpu && tracker->thread_.load() != std::this_thread::get_id()) return;
  if (holds_gpu || !is_done) {
    before_ = tracker->enter_after_program(Phase::exchange);
    tracker_ = tracker;
  }
  tracker->engine_.clock().note_needed(key);
}

StepTracker::Wait::~Wait() {
  try {
    if (tracker_ != nullptr) tracker_->enter_after_program(before_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the engine reports a device that has failed.
  }
}

StepTracker::StepTracker(Engine& engine, bool has_nccl) : engine_(engine), has_nccl_(has_nccl), profiler_(engine) {
  if (std::optional<StudyRun> run = StudyRun::from_environment()) recorder_.emplace(engine, profiler_, std::move(*run));
  profiler_.set_seconds_per_mark(40e-6);  // That of a hook in Python, with cold caches.
}

int StepTracker::kind_of_step() const {
  if (measurement_) return RINGFUSE_STEP_SPARE_AT_END;
  const std::int64_t left = recorder_ ? recorder_->warmup_steps_left() : 0;
  if (left > 0) return left > 1 ? RINGFUSE_STEP_SPARE_WARMUP : RINGFUSE_STEP_LAST_WARMUP;
  return !recorder_ || engine_.clock().is_sampled() ? RINGFUSE_STEP_TIMED : RINGFUSE_STEP_COUNTED;
}

Phase StepTracker::enter_after_program(Phase phase) {
  if (Device* gpu = engine_.gpu()) gpu->compute_stream().wait_for_external(stream_);
  return engine_.clock().enter(phase);
}

void StepTracker::enter(Phase phase) {
  if (thread_.load() == std::thread::id()) return;  // The stream is not known before a step has ended.
  enter_after_program(phase);
  if (phase == Phase::exchange) engine_.clock().note_needed(nullptr);
}

bool StepTracker::end_step(std::int64_t samples, Phase next, void* stream) {
  thread_ = std::this_thread::get_id();
  stream_ = stream;
  if (Device* gpu = engine_.gpu()) gpu->compute_stream().wait_for_external(stream);
  if (!recorder_) {
    engine_.timeline().set_step(++steps_ + 1);
    engine_.clock().begin_step(/*is_sampled=*/false, next);
    return false;
  }
  // The step after the last measured one is the program's, to find out more about itself. It may fail at that.
  const bool ends_job = measurement_.has_value();
  if (!ends_job && recorder_->end_step(samples)) measurement_ = finish_measurement(*recorder_);
  if (measurement_) write_with_job(*measurement_, recorder_->run().out);
  recorder_->begin_step(next);
  return ends_job;
}

void StepTracker::close() {
  if (recorder_ && !measurement_ && recorder_->stop_early())
    write_with_job(finish_measurement(*recorder_), recorder_->run().out);
}

Measurement StepTracker::finish_measurement(StepRecorder& recorder) {
  World& world = engine_.world();
  Measurement run = recorder.finish();
  recorder.time_links(run, DType::fp32);
  describe_machine(run, world, cores_of(affinity_mask()), job_.threads);
  const Device* gpu = engine_.gpu();
  const std::vector<std::string> gpus =
      world.all_gather_texts(gpu != nullptr ? world.host_of(world.rank()) + ' ' + gpu->bus_id() : "");
  const bool shares_gpus = gpu != nullptr && std::set(gpus.begin(), gpus.end()).size() < gpus.size();
  run.is_oversubscribed = run.is_oversubscribed || shares_gpus;
  run.build = RINGFUSE_VERSION;  // The program's build id would be that of its interpreter.
  run.device = gpu != nullptr ? "cuda" : "cpu";
  run.device_description = gpu != nullptr ? gpu->description() : "cpu";
  run.transport = gpu != nullptr && has_nccl_ && !shares_gpus ? "NCCL" : engine_.description();
  if (world.size() == 1) run.transport = "none";
  for (RankProfile& rank : run.ranks) rank.samples = run.counted_samples > 0 ? rank.samples : 1;
  return run;
}

void StepTracker::write_with_job(Measurement run, const std::string& path) {
  World& world = engine_.world();
  run.model = job_.model;
  run.amp = job_.precision;
  run.libraries = mpi::library_version() + (job_.libraries.empty() ? "" : ", " + job_.libraries);
  run.parameters = std::ranges::max(world.all_gather(job_.parameters));
  run.gpu_bytes = std::ranges::max(world.all_gather(job_.gpu_bytes));
  const std::vector<double> flops =
      world.all_gather(job_.flops_per_sample * std::max(run.ranks[world.rank()].samples, 1.0));
  run.flops_per_step = std::accumulate(flops.begin(), flops.end(), 0.0);
  // In fp32 a GPU's peak depends on whether the program allows TF32.
  for (const DType type : {DType::fp16, DType::bf16}) {
    if (engine_.gpu() != nullptr && run.amp == name_of(type))
      run.peak_flops_per_s = engine_.gpu()->peak_flops(type, /*tf32=*/false);
  }
  world.run_and_sync_errors([&] {
    if (world.rank() == 0) io::write_atomically(path, to_json_line(run));
  });
}

}  // namespace ringfuse::comm::c
