#pragma once

#include <optional>
#include <string>
#include <vector>

// What Linux says of this machine's processor. Unlike cpu/cores.hpp, it needs no OpenMP.
namespace ringfuse {

/// Physical cores, each named by the lowest number among its hardware threads. Sorted.
using Cores = std::vector<int>;

/// The hardware threads that the calling thread may run on.
std::vector<int> affinity_mask();
Cores cores_of(const std::vector<int>& hardware_threads);

/// The machine's physical cores, whether this process may use them or not.
int machine_core_count();

/// The model name in /proc/cpuinfo, with the number of cores.
std::string processor_name();

/// The processor time that this process's control group may use, in cores, if it is limited.
std::optional<double> core_quota();

}  // namespace ringfuse
