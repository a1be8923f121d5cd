#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

// Finds the cores that this rank may use, and how many threads it should run on them.
namespace ringfuse::cpu {

/// Physical cores, each named by the lowest number among its hardware threads. Sorted.
using Cores = std::vector<int>;

/// The cores in this process's affinity mask.
Cores allowed_cores();

/// The machine's physical cores, whether this process may use them or not.
int machine_core_count();

/// The model name in /proc/cpuinfo, with the number of cores.
std::string processor_name();

/// Lets the calling thread run on all allowed cores. Under OMP_PROC_BIND it would inherit the main thread's single
/// core.
void unbind_thread();

/// The processor time that this process's control group may use, in cores, if it is limited.
std::optional<double> core_quota();

/// The threads that a rank can keep busy, at least one. It has an equal share of each of its cores with the other ranks
/// that may run there, and of the quota with all ranks. `node` has the cores of every rank on the node, this one too.
int fair_thread_count(const Cores& own, std::span<const Cores> node, std::optional<double> quota);

}  // namespace ringfuse::cpu
