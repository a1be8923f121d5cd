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
class RetiredCommunicators;

void print_on_standard_error(std::string_view message);

struct SessionOptions {
  double stall_timeout = 300;  ///< Seconds without progress after which the job is ended; 0 for never. Rank 0's counts.

  /// Set for Algorithm::mpi. It asks for MPI_THREAD_MULTIPLE, without which no heartbeat leaves during MPI_Allreduce.
  bool blocks_in_mpi = false;

  // Called on the watchdog's thread.
  std::function<void(std::string_view)> warn = print_on_standard_error;
  std::function<void(std::string_view)> report_stall = print_on_standard_error;

  // See StallWarnings.
  double stall_warning = 60;
  std::string stall_setting = "--stall-timeout";

  /// If there are any, the world has only these of the communicator's ranks, in this order, and only they take part.
  std::vector<int> ranks{};

  std::optional<double> time_limit{};  ///< Seconds from now, which no call to storage outlasts by much.
};

struct CallersCommunicator {
  int fortran_handle = 0;  ///< From MPI_Comm_c2f, or mpi4py's py2f.
};

/// A world on MPI, and its watchdog. It needs no more than MPI_THREAD_SERIALIZED.
class Session {
 public:
  /// Starts MPI, which a process can do once, for all the ranks that the launcher started.
  explicit Session(SessionOptions options = {});

  /// Collective. For a program that runs MPI itself. The communicator stays the caller's, and carries nothing of ours.
  explicit Session(CallersCommunicator communicator, SessionOptions options = {});
  ~Session();

  World& world() { return *world_; }

  /// Below MPI_THREAD_MULTIPLE, the caller holds this during its own calls to MPI. The rank is silent meanwhile.
  std::unique_lock<std::timed_mutex> lock_mpi();

  bool takes_many_threads() const;
  bool owns_mpi() const { return owns_mpi_; }

  /// Collective; engines go first. Frees all its communicators, and shuts MPI down if it started it. The destructor
  /// does not, since the other ranks may never come.
  void finish();

  /// Ends every process of the job.
  [[noreturn]] void abort(int status);

 private:
  void start(int fortran_handle);

  SessionOptions options_;
  std::shared_ptr<Library> library_;
  bool owns_mpi_ = true;
  std::shared_ptr<RetiredCommunicators> retired_;
  std::unique_ptr<World> world_;
  std::atomic<bool> has_verdict_ = false;
  std::unique_ptr<StorageWatch> storage_watch_;
  std::unique_ptr<Watchdog> watchdog_;
};

/// The ranks of a program that runs MPI itself. Nothing if MPI has not been started; throws if it has been shut down.
std::optional<CallersCommunicator> running_world();

/// As in "Open MPI v4.1.4". Needs no session.
std::string library_version();

}  // namespace ringfuse::comm::mpi
