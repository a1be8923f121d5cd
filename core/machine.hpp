#pragma once

#include <string>

// Facts about this machine and this process.
namespace ringfuse {

/// The kernel's boot id. Containers and simulated hosts on one machine share it, whatever their host names.
std::string machine_identity();

/// The time since this process loaded ringfuse.
double seconds_since_launch();

/// The GNU build ids of this program and of libringfuse, if loaded, joined by '+'. A missing one is "unknown".
std::string build_identity();

}  // namespace ringfuse
