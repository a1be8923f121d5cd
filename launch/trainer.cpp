#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/train/host_batches.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>
#include <ringfuse/launch/train/training_run.hpp>
#include <ringfuse/launch/trainer.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse {
namespace {

constexpr const char* between_calls = "the program's own code";

/// Turns internal exceptions into the InputError or Error that the manual promises.
template <class Work>
auto with_public_errors(const Work& work) {
  try {
    return work();
  } catch (const comm::JobError& error) {
    if (error.is_bad_input()) throw InputError(error.what());
    throw;
  } catch (const launch::FolderLost& error) {
    throw Error(error.what());
  }
}

/// A TrainingRun whose batches come from the program.
class ProgramRun {
 public:
  ProgramRun(comm::World& world, const launch::RunConfig& config, const SampleForm& form)
      : world_(world),
        config_(config),
        runtime_(world, config),
        run_(runtime_, config),
        batches_(runtime_.engine(), form, config.precision.input_type()) {
    world.require_same({{"--out", config.output.folder.empty() ? "unset" : "set"}});
    if (!config.output.folder.empty()) run_.open_folder();
    run_.start();
    world.activity().enter(between_calls);
  }

  void step(const launch::HostSamples& samples) {
    const std::vector<std::int64_t> counts = batches_.gather_counts(samples);
    if (std::ranges::max(counts) == 0) return;
    restore_own_statistics();
    {
      const ProfileRange range(runtime_.device(), "step");
      const data::Batch batch = batches_.upload(samples, counts);
      world_.activity().start_step(run_.steps() + 1);
      try {
        run_.step(batch);
      } catch (const InputError& error) {
        throw Error(error.what());  // The other ranks do not know of it, so training cannot go on.
      }
    }
    run_.checkpoint_if_due();
    world_.activity().enter(between_calls);
  }

  std::int64_t steps() const { return run_.steps(); }

  StepResult result() {
    run_.synchronize();
    // A run that resumes calls this at other steps than one that does not, so it must leave no trace in training.
    if (!config_.checkpoint.is_off && !own_statistics_) own_statistics_.emplace(model());
    launch::average_statistics(runtime_.engine(), model());
    world_.activity().enter(between_calls);
    if (const optim::StepReport& last = run_.log().last(); last.step > 0)
      return {last.step, last.loss, last.gradient_norm, last.loss_scale, last.skipped_so_far};
    if (run_.steps() == 0) return {};
    const optim::Counters& resumed = run_.optimizer().counters();
    return {resumed.steps, static_cast<float>(run_.log().latest_loss()), NAN, resumed.loss_scale,
            resumed.skipped_steps};
  }

  std::vector<float> predict(std::span<const float> inputs) {
    if (inputs.empty()) return {};
    const NoGrad no_grad;
    const Autocast autocast{config_.precision.autocast()};
    const Tensor batch = Tensor::from_floats(runtime_.device(), batches_.shape_of(inputs), inputs);
    return model().forward(batch.to(config_.precision.input_type()), {}).value().to_floats();
  }

  void save(const std::string& path) {
    result();
    world_.run_and_sync_errors([&] {
      const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
      if (world_.rank() != 0) return;
      const launch::Workload& workload = run_.workload();
      try {
        models::save_weights(model(), *workload.kind, path, workload.blueprint.size, workload.metadata);
      } catch (const io::StorageError& error) {
        // Only after an InputError may the program go on, and it must be able to here.
        throw InputError(error.is_permanent() ? error.cause() + ". Name a file in a folder that exists and has room"
                                              : error.cause() + ". Save again, or to another disk");
      }
    });
    world_.activity().enter(between_calls);
  }

  void checkpoint() {
    if (config_.checkpoint.is_off)
      throw InputError("a Trainer saves checkpoints only with --out, and without --no-checkpoints. Pass --out FOLDER");
    // This step's may be under way already, or have failed.
    const bool is_saved = run_.checkpointer().latest_step() == run_.steps() && run_.wait_for_checkpoint().empty();
    if (!is_saved) {
      attempted_step_ = run_.steps();
      const bool was_averaged = restore_own_statistics();
      run_.checkpoint();
      if (was_averaged) result();
    }
    const std::string failure = run_.wait_for_checkpoint();
    world_.activity().enter(between_calls);
    if (!failure.empty()) throw InputError(fmt::format("no checkpoint of step {}: {}", run_.steps(), failure));
  }

  void finish() {
    if (!config_.checkpoint.is_off && attempted_step_ != run_.steps()) checkpoint();
    result();
    world_.run_and_sync_errors([&] {
      const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
      run_.log().finish();
    });
    comm::barrier(runtime_.engine());
  }

 private:
  models::Model& model() const { return *run_.workload().model; }

  /// Undoes the averaging of `result`. Returns whether there was any.
  bool restore_own_statistics() {
    if (!own_statistics_) return false;
    own_statistics_->restore();
    own_statistics_.reset();
    return true;
  }

  comm::World& world_;
  const launch::RunConfig& config_;
  launch::Runtime runtime_;
  launch::TrainingRun run_;
  launch::HostBatches batches_;
  std::optional<launch::StatisticsBackup> own_statistics_;
  std::int64_t attempted_step_ =
      -1;  ///< Of the latest call to `checkpoint` that had to save. `finish` does not try it again.
};

}  // namespace

class Trainer::State {
 public:
  State(Communicator communicator, const OwnModel& model, const SampleForm& form,
        const std::vector<std::string>& flags) {
    // The session needs the flags, and an error needs the session, to reach all ranks.
    std::exception_ptr mistake;
    try {
      registry_.emplace("ringfuse", Program{.models = {model}});
      config_ = launch::parse_trainer_flags(*registry_, form, flags);
    } catch (const InputError&) {
      mistake = std::current_exception();
    }
    comm::mpi::SessionOptions settings{.warn = launch::print_warning, .report_stall = launch::print_error};
    settings.stall_timeout = config_.comm.stall_timeout.value_or(settings.stall_timeout);
    session_ =
        std::make_unique<comm::mpi::Session>(comm::mpi::ExternalCommunicator{communicator.fortran_handle}, settings);
    comm::World& world = session_->world();
    try {
      world.run_and_sync_errors([&] {
        if (mistake) std::rethrow_exception(mistake);
        if (session_->is_thread_multiple() || communicator.program_takes_lock) return;
        throw InputError(
            "MPI runs without MPI_THREAD_MULTIPLE, so the program's calls would meet the trainer's. Ask "
            "MPI_Init_thread for it, or see Communicator::program_takes_lock");
      });
      world.require_same({{"the version of ringfuse", std::string(version())}});
      run_ = std::make_unique<ProgramRun>(world, config_, form);
    } catch (const comm::JobError&) {
      session_->finish();
      throw;
    }
  }

  ProgramRun& run() { return *run_; }
  comm::mpi::Session& session() { return *session_; }

  void finish() {
    run_->finish();
    run_.reset();
    session_->finish();
  }

 private:
  std::optional<launch::Registry> registry_;
  launch::RunConfig config_;
  std::unique_ptr<comm::mpi::Session> session_;
  std::unique_ptr<ProgramRun> run_;
};

Trainer::Trainer(Communicator communicator, const OwnModel& model, const SampleForm& form,
                 const std::vector<std::string>& flags)
    : state_(with_public_errors([&] { return std::make_unique<State>(communicator, model, form, flags); })) {}

Trainer::~Trainer() = default;

Trainer::State& Trainer::state() const {
  if (!state_) throw Error("the trainer is finished. Make another, with --init for its weights");
  return *state_;
}

void Trainer::step(std::span<const float> inputs, std::span<const float> targets) {
  with_public_errors([&] { state().run().step({.inputs = inputs, .targets = targets}); });
}

void Trainer::step(std::span<const float> inputs, std::span<const std::int32_t> labels) {
  with_public_errors([&] { state().run().step({.inputs = inputs, .labels = labels}); });
}

std::int64_t Trainer::steps() const { return state().run().steps(); }

StepResult Trainer::result() {
  return with_public_errors([&] { return state().run().result(); });
}

std::vector<float> Trainer::predict(std::span<const float> inputs) { return state().run().predict(inputs); }

void Trainer::save(const std::string& path) {
  with_public_errors([&] { state().run().save(path); });
}

void Trainer::checkpoint() {
  with_public_errors([&] { state().run().checkpoint(); });
}

std::unique_lock<std::timed_mutex> Trainer::lock_mpi() {
  return state_ ? state_->session().lock_mpi() : std::unique_lock<std::timed_mutex>();
}

void Trainer::finish() {
  with_public_errors([&] { state().finish(); });
  state_.reset();
}

}  // namespace ringfuse
