#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/comm/backends/mpi/launcher.hpp>

// Detects a launcher that does not match the MPI library. Every process would then run alone, as rank 0 of 1.

namespace ringfuse::comm::mpi {

struct LauncherMismatch {
  bool is_first = false;  ///< This is the launcher's first process, which reports the error.
  std::string message;
};

/// Call this when MPI reports a world of one rank. Returns an error if the launcher has started more processes.
std::optional<LauncherMismatch> find_launcher_mismatch(const Environment& environment, const std::string& mpi,
                                                       std::string_view standalone_advice = "pass --alone");

/// A warning about srun without PMIx, or empty if this process should print none. Print it before MPI_Init, in which
/// Open MPI would end the process.
std::string advice_on_plain_srun(const Environment& environment, const std::string& mpi);

}  // namespace ringfuse::comm::mpi
