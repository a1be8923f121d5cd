#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ringfuse::comm::mpi {

using Environment = std::map<std::string, std::string, std::less<>>;

/// As it was at the start: MPI sets a launcher's variables itself in a process that it finds without one.
Environment launch_environment();

/// This process's rank as its launcher's environment tells it, without starting MPI.
std::optional<int> launcher_rank();

/// The process by which Open MPI starts the ranks of a host.
struct Daemon {
  std::string name;
  std::vector<std::string> arguments;
  std::vector<std::string> jobs;  ///< The PMIx namespaces of its children.
};

/// Whether mpirun started the daemon for the job with this namespace, and it runs no other. The daemons of a persistent
/// virtual machine, as `prte` starts one, outlive their jobs.
bool serves_only(const Daemon& daemon, const std::string& job);

/// For just before an abort. On a host that is cut off, the daemon by which Open MPI started this rank would stay until
/// TCP gives up. This leaves a process that ends with that daemon, and kills it if it is still there after 8 s. A
/// daemon that may serve another job is left alone.
void see_launchers_daemon_out();

}  // namespace ringfuse::comm::mpi
