#pragma once

#include <optional>
#include <span>
#include <string>

#include <ringfuse/comm/mpi/launcher.hpp>
#include <ringfuse/core/cpu/cores.hpp>

// Mistakes in how a job was started, which would otherwise show only as a wrong or a slow run.

namespace ringfuse::launch {

struct ForeignLaunch {
  bool is_first = false;  ///< Of the launcher's processes, and so the one to report it.
  std::string message;
};

/// For a process that MPI calls rank 0 of 1: whether its launcher has started others.
std::optional<ForeignLaunch> find_foreign_launch(const comm::mpi::Environment& environment, const std::string& mpi);

/// For before MPI starts, since Open MPI ends the process there. Empty unless this one should give that advice.
std::string advice_on_plain_srun(const comm::mpi::Environment& environment, const std::string& mpi);

/// Empty unless the ranks of a node, with these cores each, crowd each other or leave most of the machine idle.
std::string caution_about_cores(const std::string& host, std::span<const cpu::Cores> ranks, int machine_cores,
                                bool under_slurm);

}  // namespace ringfuse::launch
