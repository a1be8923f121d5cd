#include <cfenv>
#include <cstdio>

#include <fmt/format.h>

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

/// Collective. Subdomains often differ in size, so this mistake has a message of its own.
void require_one_sample_shape(comm::World& world, const TrainerRequest& request) {
  const std::string shape = to_string(request.form.input);
  const std::string written = request.written_input.empty() ? shape : to_string(request.written_input);
  const std::string first_shape = world.broadcast(shape, 0);
  const std::string first_written = world.broadcast(written, 0);
  world.run_and_sync_errors([&] {
    if (shape == first_shape || written == first_written) return;
    throw InputError(
        fmt::format("a sample's inputs are {}, but {} on rank 0. Give all ranks one shape: cut subdomains of unequal "
                    "size into equal tiles, or make each cell or column a sample",
                    written, first_written));
  });
}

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
  TrainerRequest request;
  try {
    request = describe();
    settings.stall_timeout = config_.emplace(request).run().comm.stall_timeout.value_or(settings.stall_timeout);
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
    require_one_sample_shape(world, request);
    run_ = std::make_unique<ProgramRun>(world, config_->run());
  } catch (const comm::JobError&) {
    session_->finish();
    throw;
  }
  finalize_hook_.emplace(session_->library(), [this](bool is_locked) { end_without_finish(is_locked); });
}

void ProgramSession::end_without_finish(bool is_mpi_locked) {
  is_mpi_finalized_ = true;
  if (session_->world().rank() == 0)
    print_warning("MPI_Finalize ends a trainer that is not finished, so it saves nothing more. Call finish first");
  if (is_mpi_locked) return;
  run_.reset();
  session_.reset();
}

ProgramRun& ProgramSession::run() {
  if (is_mpi_finalized_) throw InputError("MPI_Finalize has ended the trainer. Make this call before it");
  if (!run_) throw InputError("the trainer is finished. Make another, with --init for its weights");
  return *run_;
}

void ProgramSession::step(const DescribeSamples& describe) {
  run().step(describe);
  if (!run().has_ended_study()) return;
  std::fflush(nullptr);
  session_->abort(0);
}

std::unique_lock<std::timed_mutex> ProgramSession::lock_mpi() {
  return run_ ? session_->lock_mpi() : std::unique_lock<std::timed_mutex>();
}

void ProgramSession::finish() {
  run().finish();
  finalize_hook_.reset();
  run_.reset();
  session_->finish();
  session_.reset();
}

}  // namespace ringfuse::launch
