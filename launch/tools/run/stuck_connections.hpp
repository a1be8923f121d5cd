#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>

namespace ringfuse::launch::supervisor {

/// Asks the kernel which TCP connections get no answer. It goes on trying for a quarter of an hour before it tells MPI
/// or NCCL. A peer that is only slow, or stopped, is not among them, since its kernel still acknowledges.
class StuckConnections {
 public:
  struct Stuck {
    std::string address;  ///< Of the other end.
    double seconds = 0;   ///< Since the first call that found it unanswered.
    bool has_worked = false;
  };

  /// Those of these processes. Call it at least every 1.5 s.
  std::vector<Stuck> find(const Processes& processes);

 private:
  std::map<std::uint32_t, Stopwatch> unanswered_;  ///< By the socket's inode.
  /// By address. Within a subnet a connect fails after 3 s, and Open MPI then waits for ever without a socket.
  std::map<std::string, Stopwatch> unconnected_;
};

}  // namespace ringfuse::launch::supervisor
