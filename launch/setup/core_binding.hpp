#pragma once

#include <span>
#include <string>

#include <ringfuse/core/cpu/cores.hpp>

// Mistakes in CPU binding, which would otherwise show only as a slow run.

namespace ringfuse::launch {

/// A warning if a node's ranks, with these cores each, oversubscribe them or leave most of the node idle; else empty.
std::string warning_about_cores(const std::string& host, std::span<const Cores> ranks, int machine_cores,
                                bool under_slurm);

}  // namespace ringfuse::launch
