#include <cfenv>

#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/train/program_session.hpp>

namespace ringfuse::launch {
namespace {

class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&programs_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&programs_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t programs_{};
};

}  // namespace

void serve_program(const std::function<void()>& work) {
  const DefaultFloatEnvironment no_traps;
  try {
    work();
  } catch (const comm::JobError& error) {
    if (error.is_bad_input()) throw InputError(error.what());
    throw;
  } catch (const FolderLost& error) {
    throw Error(error.what());
  }
}

ProgramSession::ProgramSession(int fortran_handle, bool program_takes_lock,
                               const std::function<TrainerRequest()>& describe) {
  // The session needs the flags, and an error needs the session, to reach all ranks.
  std::exception_ptr mistake;
  comm::mpi::SessionOptions settings{.warn = print_warning, .report_stall = print_error};
  try {
    settings.stall_timeout = config_.emplace(describe()).run().comm.stall_timeout.value_or(settings.stall_timeout);
  } catch (const InputError&) {
    mistake = std::current_exception();
  }
  session_ = std::make_unique<comm::mpi::Session>(comm::mpi::ExternalCommunicator{fortran_handle}, settings);
  comm::World& world = session_->world();
  try {
    world.run_and_sync_errors([&] {
      if (mistake) std::rethrow_exception(mistake);
      if (session_->is_thread_multiple() || program_takes_lock) return;
      throw InputError(
          "MPI runs without MPI_THREAD_MULTIPLE, so the program's calls would meet the trainer's. Ask "
          "MPI_Init_thread for it, or hold the trainer's lock during those calls and set program_takes_lock");
    });
    world.require_same({{"the version of ringfuse", std::string(version())}});
    run_ = std::make_unique<ProgramRun>(world, config_->run());
  } catch (const comm::JobError&) {
    session_->finish();
    throw;
  }
}

ProgramRun& ProgramSession::run() {
  if (!run_) throw InputError("the trainer is finished. Make another, with --init for its weights");
  return *run_;
}

std::unique_lock<std::timed_mutex> ProgramSession::lock_mpi() {
  return run_ ? session_->lock_mpi() : std::unique_lock<std::timed_mutex>();
}

void ProgramSession::finish() {
  run().finish();
  run_.reset();
  session_->finish();
  session_.reset();
}

}  // namespace ringfuse::launch
