#pragma once

#include <optional>

namespace ringfuse::comm::mpi {

/// This process's rank as its launcher's environment tells it, without starting MPI.
std::optional<int> launcher_rank();

/// For just before an abort. On a host that is cut off, the daemon by which Open MPI started this rank would stay until
/// TCP gives up. This leaves a process that ends with that daemon, and kills it if it is still there after 8 s.
void see_launchers_daemon_out();

}  // namespace ringfuse::comm::mpi
