#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace ringfuse::comm::mpi {

using Environment = std::map<std::string, std::string, std::less<>>;

/// As it was at the start: MPI sets a launcher's variables itself in a process that it finds without one.
Environment launch_environment();

/// This process's rank as its launcher's environment tells it, without starting MPI.
std::optional<int> launcher_rank();

/// For just before an abort. On a host that is cut off, the daemon by which Open MPI started this rank would stay until
/// TCP gives up. This leaves a process that ends with that daemon, and kills it if it is still there after 8 s.
void see_launchers_daemon_out();

}  // namespace ringfuse::comm::mpi
