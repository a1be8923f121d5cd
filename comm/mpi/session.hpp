#pragma once

#include <memory>
#include <string>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm::mpi {

class Library;

/// MPI, from start-up to shutdown. A process has one in its life. It needs no more than MPI_THREAD_SERIALIZED.
class Session {
 public:
  Session();

  /// All the ranks that the launcher started.
  World& world() { return *world_; }

  /// Shuts MPI down, together with all other ranks. The destructor does not, since they may never come.
  void finish();

  /// Ends every rank of the job, and does not return.
  void abort(int status);

 private:
  std::shared_ptr<Library> library_;
  std::unique_ptr<World> world_;
};

/// As in "Open MPI v4.1.4". Needs no session.
std::string library_version();

}  // namespace ringfuse::comm::mpi
