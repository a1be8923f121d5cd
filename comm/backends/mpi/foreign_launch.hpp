#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/comm/backends/mpi/launcher.hpp>

// A launcher that this MPI does not understand, which would otherwise show only as a wrong run.

namespace ringfuse::comm::mpi {

struct ForeignLaunch {
  bool is_first = false;  ///< Of the launcher's processes, and so the one to report it.
  std::string message;
};

/// For a process that MPI calls rank 0 of 1: whether its launcher has started others.
std::optional<ForeignLaunch> find_foreign_launch(const Environment& environment, const std::string& mpi,
                                                 std::string_view to_run_alone = "pass --alone");

/// For before MPI starts, since Open MPI ends the process there. Empty unless this one should give that advice.
std::string advice_on_plain_srun(const Environment& environment, const std::string& mpi);

}  // namespace ringfuse::comm::mpi
