#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <ringfuse/comm/backends/mpi/finalize_hook.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/launch/cli/trainer_flags.hpp>
#include <ringfuse/launch/train/program_run.hpp>

namespace ringfuse::launch {

/// Runs a call that a program makes. Internal exceptions become the InputError or Error that the manual promises.
/// Simulations often trap on NaN and overflow, which training has uses for, so traps are off meanwhile, and on the
/// threads that it starts.
void serve_program(const std::function<void()>& work);

/// What is behind a trainer in any language: its settings, its MPI session and its run.
class ProgramSession {
 public:
  /// Collective. `describe` throws InputError for a mistake in the program's arguments, which then reaches all ranks.
  ProgramSession(int fortran_handle, bool program_takes_lock, const std::function<TrainerRequest()>& describe);

  /// Throws InputError once it is finished.
  ProgramRun& run();

  /// Collective. Takes a step, and ends the job if that completes a scaling study's measurement.
  void step(const DescribeSamples& describe);

  /// Empty once it is finished.
  std::unique_lock<std::timed_mutex> lock_mpi();

  /// Collective. It may be called again after an InputError.
  void finish();

 private:
  /// For a program that calls MPI_Finalize first, after which a call to MPI by our threads would abort it.
  void end_without_finish(bool is_mpi_locked);

  std::optional<TrainerConfig> config_;
  std::unique_ptr<comm::mpi::Session> session_;
  std::unique_ptr<ProgramRun> run_;
  std::optional<comm::mpi::FinalizeHook> finalize_hook_;
  bool is_mpi_finalized_ = false;
};

}  // namespace ringfuse::launch
