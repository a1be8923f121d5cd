#pragma once

#include <cstdint>
#include <string>

namespace ringfuse::launch::supervisor {

/// Why a start of the ranks has ended before its time.
struct Failure {
  enum class Kind : std::uint8_t {
    error,      ///< The command has chosen to exit with an error status.
    rank_lost,  ///< A rank was killed, crashed, froze or stalled, or the launcher failed.
    host_lost,
    link_lost,  ///< Two hosts that are alive do not reach each other.
  };

  Kind kind = Kind::rank_lost;
  int rank = -1;        ///< -1 if no one rank is to blame.
  std::string host{};   ///< Empty if none is.
  std::string cause{};  ///< A clause, as in "rank 2 on node7 was killed by SIGKILL".
  int status = 1;       ///< For the job, if it ends here.
};

}  // namespace ringfuse::launch::supervisor
