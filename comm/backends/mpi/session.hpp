#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {
class StorageWatch;
class Watchdog;
}  // namespace ringfuse::comm

namespace ringfuse::comm::mpi {

class Library;
class DeferredFreeList;

void print_on_standard_error(std::string_view message);

struct SessionOptions {
  /// Seconds without progress after which the job is aborted; 0 for never. Rank 0's value applies to all.
  double stall_timeout = 300;

  /// Set this for Algorithm::mpi. It requests MPI_THREAD_MULTIPLE, so that heartbeats continue during MPI_Allreduce.
  bool blocks_in_mpi = false;

  // Called on the watchdog's thread.
  std::function<void(std::string_view)> warn = print_on_standard_error;
  std::function<void(std::string_view)> report_stall = print_on_standard_error;

  // See StallWarnings.
  double stall_warning = 60;
  std::string stall_setting = "--stall-timeout";

  /// If not empty, the session has only these ranks of the communicator, in this order, and only they call it.
  std::vector<int> ranks{};

  /// Seconds until the job's time limit. A storage call that hangs past it is soon ended.
  std::optional<double> time_limit{};
};

/// A communicator of a program that has initialised MPI itself.
struct ExternalCommunicator {
  int fortran_handle = 0;  ///< From MPI_Comm_c2f, or mpi4py's py2f.
};

/// Starts and stops MPI, and owns the World and its watchdogs. It needs only MPI_THREAD_SERIALIZED.
class Session {
 public:
  /// Starts MPI, which a process can do once, for all the ranks that the launcher started.
  explicit Session(SessionOptions options = {});

  /// Collective. For a program that has initialised MPI itself. The session works on a duplicate of the communicator.
  explicit Session(ExternalCommunicator communicator, SessionOptions options = {});
  ~Session();

  World& world() { return *world_; }
  const std::shared_ptr<Library>& library() const { return library_; }

  /// Without MPI_THREAD_MULTIPLE, the program must hold this during its own MPI calls. Heartbeats pause meanwhile.
  std::unique_lock<std::timed_mutex> lock_mpi();

  bool is_thread_multiple() const;
  bool owns_mpi() const { return owns_mpi_; }

  /// Collective; destroy all engines first. Frees the session's communicators, and finalizes MPI if the session started
  /// it. The destructor does neither, since the other ranks may never arrive.
  void finish();

  /// Ends every process of the job.
  [[noreturn]] void abort(int status);

 private:
  void start(int fortran_handle);

  SessionOptions options_;
  std::shared_ptr<Library> library_;
  bool owns_mpi_ = true;
  std::shared_ptr<DeferredFreeList> deferred_frees_;
  std::unique_ptr<World> world_;
  std::atomic<bool> has_reported_stall_ = false;
  std::unique_ptr<StorageWatch> storage_watch_;
  std::unique_ptr<Watchdog> watchdog_;
};

/// MPI_COMM_WORLD if the program has initialised MPI, else nothing. Throws if MPI has been finalized.
std::optional<ExternalCommunicator> running_world();

/// The size of MPI_COMM_WORLD. MPI must be running.
int launched_rank_count();

/// As in "Open MPI v4.1.4". Needs no session.
std::string library_version();

}  // namespace ringfuse::comm::mpi
