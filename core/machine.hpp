#pragma once

#include <string>

// Facts about this machine and this process.
namespace ringfuse {

/// The kernel's boot id. Containers and simulated hosts on one machine share it, whatever their host names.
std::string machine_identity();

double seconds_since_launch();

/// The GNU build id of this program, in hexadecimal; "unknown" if it has none.
std::string build_identity();

}  // namespace ringfuse
