#pragma once

#include <optional>
#include <span>

#include <ringfuse/core/processor.hpp>

// Finds the cores that this rank may use, and how many threads it should run on them.
namespace ringfuse::cpu {

/// The cores in this process's affinity mask.
Cores allowed_cores();

/// Lets the calling thread run on all allowed cores. Under OMP_PROC_BIND it would inherit the main thread's single
/// core.
void unbind_thread();

/// The threads that a rank can keep busy, at least one. It has an equal share of each of its cores with the other ranks
/// that may run there, and of the quota with all ranks. `node` has the cores of every rank on the node, this one too.
int fair_thread_count(const Cores& own, std::span<const Cores> node, std::optional<double> quota);

}  // namespace ringfuse::cpu
