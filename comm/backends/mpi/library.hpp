#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <utility>

#include <mpi.h>

namespace ringfuse::comm::mpi {

/// Throws unless the code is MPI_SUCCESS.
void check(int code);

/// Lets one thread at a time into MPI. Calls that are made while several threads run never block, so none waits long.
class Library {
 public:
  using Lock = std::unique_lock<std::timed_mutex>;

  Lock lock() { return Lock(mutex_); }

  /// For a thread that must go on even if another is held inside MPI.
  Lock try_lock() { return {mutex_, std::chrono::milliseconds(200)}; }

  template <class... Parameters, class... Arguments>
  void call(int (*function)(Parameters...), Arguments... arguments) {
    const Lock held = lock();
    check(function(arguments...));
  }

  /// The one exception. It keeps the other threads out only where MPI demands that.
  template <class... Parameters, class... Arguments>
  void call_and_block(int (*function)(Parameters...), Arguments... arguments) {
    if (!takes_many_threads) return call(function, arguments...);
    check(function(arguments...));
  }

  /// For destructors, which have no way to report.
  template <class Work>
  void clean_up(const Work& work) {
    const Lock held = lock();
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0) work();
  }

  bool takes_many_threads = false;

  /// Leaks what belongs to a message that was given up in flight: nothing tells when MPI will be done with it.
  static void abandon(std::shared_ptr<void> memory) { new std::shared_ptr<void>(std::move(memory)); }

 private:
  std::timed_mutex mutex_;
};

}  // namespace ringfuse::comm::mpi
