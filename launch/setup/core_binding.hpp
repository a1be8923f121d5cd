#pragma once

#include <span>
#include <string>

#include <ringfuse/core/cpu/cores.hpp>

// Mistakes in how a job was started, which would otherwise show only as a slow run.

namespace ringfuse::launch {

/// Empty unless the ranks of a node, with these cores each, crowd each other or leave most of the machine idle.
std::string warning_about_cores(const std::string& host, std::span<const cpu::Cores> ranks, int machine_cores,
                                bool under_slurm);

}  // namespace ringfuse::launch
