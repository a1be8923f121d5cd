#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What a rank can learn about its launcher, such as mpirun or srun, without calling MPI.

namespace ringfuse::comm::mpi {

using Environment = std::map<std::string, std::string, std::less<>>;

/// The environment at process start. MPI_Init adds a launcher's variables to a process that has no launcher.
Environment launch_environment();

/// This process's rank as its launcher's environment tells it, without starting MPI.
std::optional<int> launcher_rank();

/// The process (orted or prted) through which Open MPI starts the ranks of a host.
struct Daemon {
  std::string name;
  std::vector<std::string> arguments;
  std::vector<std::string> jobs;  ///< The PMIx namespaces of its children.
};

/// Whether mpirun started the daemon for the job with this namespace, and it runs no other. The daemons of a persistent
/// virtual machine, as `prte` starts one, outlive their jobs.
bool is_dedicated_to(const Daemon& daemon, const std::string& job);

/// Call this just before an abort. On a host that has lost its network, Open MPI's daemon would stay until TCP times
/// out. This forks a process that waits for the daemon to exit, and kills it after 8 s. A daemon that may serve another
/// job is left alone.
void kill_daemon_after_abort();

}  // namespace ringfuse::comm::mpi
