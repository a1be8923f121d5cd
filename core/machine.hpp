#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Facts about this machine and this process.
namespace ringfuse {

/// The kernel's boot id. Containers and simulated hosts on one machine share it, whatever their host names.
std::string machine_identity();

/// A size in /proc/self/status, such as "VmRSS", in bytes.
std::int64_t process_bytes(std::string_view field);

/// The most memory that this process and its neighbours can have together: that of the machine with its swap, or the
/// limit of a control group around them, such as SLURM's.
std::int64_t shared_memory_limit();

/// The time since this process loaded ringfuse.
double seconds_since_launch();

/// The GNU build ids of this program and of libringfuse, if loaded, joined by '+'. A missing one is "unknown".
std::string build_identity();

}  // namespace ringfuse
