#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <utility>

#include <fmt/chrono.h>
#include <sys/utsname.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/recording/link_probe.hpp>
#include <ringfuse/comm/recording/step_recorder.hpp>
#include <ringfuse/core/machine.hpp>

namespace ringfuse::comm {
namespace {

constexpr std::int64_t traced_steps = 10;
constexpr int traced_ranks = 32;

void print_for_study(World& world, const StudyRun& run, std::string_view line) {
  if (world.rank() == 0 && !run.out.empty()) fmt::print(stderr, "\n{}\n", line);
}

/// More threads than cores do no harm if they seldom want a core at once, as when each rank mostly waits for its GPU.
bool has_cores_to_spare(const Measurement& run) {
  double longest = 0;  // It stays 0 where it is not measured.
  for (const RankProfile& rank : run.ranks) longest = std::max(longest, rank.cores.wait_computing);
  return run.step_seconds() * static_cast<double>(run.steps) >= 0.5 && longest > 0 && longest < 0.05;
}

}  // namespace

StepRecorder::StepRecorder(Engine& engine, StepProfiler& profiler, StudyRun run)
    : engine_(engine), profiler_(profiler), run_(std::move(run)) {
  profiler.start_study();
  engine.world().run_and_sync_errors([&] {
    if (engine.world().rank() != 0 || run_.out.empty()) return;
    trace_file_.emplace(std::filesystem::path(run_.out).replace_extension().concat("-timeline.json"), "the timeline",
                        mpi::print_on_standard_error);
  });
  print_for_study(engine.world(), run_, engine_started_line);
}

void StepRecorder::begin_step(Phase first) {
  if (is_complete_) return;
  is_in_step_ = true;
  engine_.timeline().set_step(steps_ + 1);
  profiler_.begin_step(first);
}

bool StepRecorder::end_step(std::int64_t samples, double seconds_reading) {
  if (is_complete_) return true;
  if (std::exchange(is_in_step_, false)) profiler_.add_batch(samples, seconds_reading);
  if (++steps_ == 1) print_for_study(engine_.world(), run_, first_step_line);
  if (last_step_ == 0) {
    if (warmup_seconds_.size() == 5) warmup_seconds_.erase(warmup_seconds_.begin());
    warmup_seconds_.push_back(stopwatch_.lap());
    if (steps_ == run_.warmup_steps) end_warmup();
    return false;
  }
  if (timeline_ && steps_ == run_.warmup_steps + traced_steps) engine_.timeline().stop();
  if (steps_ < last_step_) return false;
  if (timeline_) engine_.timeline().stop();
  meet("(the end of the measured steps)");
  profiler_.close(measurement_);
  return is_complete_ = true;
}

/// A named collective comes first. If the other ranks take more steps, it shows who waits for what.
void StepRecorder::meet(const char* purpose) {
  {
    const Activity::Scope waiting = engine_.world().activity().wait_for_device();
    engine_.clock().stop();
  }
  all_reduce(engine_, purpose, Tensor::zeros(engine_.host(), {1})).wait();
}

void StepRecorder::end_warmup() {
  meet("(the end of the warm-up steps)");
  World& world = engine_.world();
  profiler_.close(measurement_);
  measurement_ = {};
  std::ranges::sort(warmup_seconds_);
  const double seconds = std::ranges::max(world.all_gather(warmup_seconds_[(warmup_seconds_.size() - 1) / 2]));
  profiler_.fit_stride(seconds);
  last_step_ = steps_ + (run_.steps > 0 ? run_.steps : std::llround(std::clamp(run_.seconds / seconds, 5.0, 1e7)));
  engine_.clock().log_transfers(traced_steps);
  if (!run_.out.empty()) timeline_.emplace(engine_, trace_file_ ? &*trace_file_ : nullptr, traced_ranks);
  world.barrier();  // Rank 0 has opened the timeline's file meanwhile.
}

bool StepRecorder::stop_early() {
  if (is_complete_) return true;
  is_complete_ = true;
  if (is_in_step_) profiler_.abandon_step();
  if (timeline_) engine_.timeline().stop();
  World& world = engine_.world();
  const std::int64_t steps = std::ranges::min(world.all_gather(steps_));
  if (steps > run_.warmup_steps) {
    profiler_.close(measurement_);
    return true;
  }
  if (steps > 0) {
    print_for_study(world, run_,
                    fmt::format("ringfuse: error: the program ended after step {}, but the first {} are warm-up. Have "
                                "it take more steps, or lower --drop-steps",
                                steps, run_.warmup_steps));
  }
  return false;
}

Measurement StepRecorder::finish() {
  print_for_study(engine_.world(), run_, "ringfuse scale: the steps are measured, and the program will be ended");
  if (timeline_) timeline_->flush(/*waits=*/true);
  timeline_.reset();
  trace_file_.reset();
  measurement_.launched_ranks = mpi::launched_rank_count();
  measurement_.transfers = engine_.clock().typical_transfers();
  return measurement_;
}

void StepRecorder::time_links(Measurement& measurement, DType wire) const {
  std::int64_t bytes = 0;
  for (const Transfer& transfer : measurement.transfers) bytes += transfer.bytes;
  measurement.all_reduce =
      time_all_reduces(engine_, wire, engine_.world().all_gather(bytes).front(), std::min(0.05, run_.seconds / 50));
}

void describe_machine(Measurement& measurement, World& world, const Cores& cores, int threads) {
  utsname kernel{};
  uname(&kernel);
  const char* cluster = std::getenv("SLURM_CLUSTER_NAME");
  measurement.build = fmt::format("{} ({})", RINGFUSE_VERSION, build_identity());
  measurement.date = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)));
  measurement.cluster = cluster != nullptr ? cluster : "";
  measurement.system = fmt::format("{} {} on {}", kernel.sysname, kernel.release, kernel.machine);
  measurement.processor = processor_name();
  measurement.nodes = world.topology().node_count();
  measurement.threads = threads;
  measurement.is_oversubscribed = are_cores_oversubscribed(world, cores, threads) && !has_cores_to_spare(measurement);
  measurement.job_seconds = seconds_since_launch();
}

}  // namespace ringfuse::comm
