#pragma once

#include <string>

namespace ringfuse {

/// Names the running kernel. Containers and simulated hosts on one machine have the same, whatever their host names.
std::string machine_identity();

double seconds_since_launch();

/// The linker's hash of this program, in hexadecimal; "unknown" if it left none.
std::string build_identity();

}  // namespace ringfuse
