#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <utility>

#include <mpi.h>

namespace ringfuse::comm::mpi {

/// Throws unless the code is MPI_SUCCESS.
void check(int code);

/// Serialises calls to MPI. Only non-blocking calls are made while several threads run, so no thread waits long.
class Library {
 public:
  using Lock = std::unique_lock<std::timed_mutex>;

  Lock lock() { return Lock(mutex_); }

  /// Times out, for a thread that must continue even if another is stuck inside MPI.
  Lock try_lock() { return {mutex_, std::chrono::milliseconds(200)}; }

  template <class... Parameters, class... Arguments>
  void call(int (*function)(Parameters...), Arguments... arguments) {
    const Lock held = lock();
    check(function(arguments...));
  }

  /// For the one blocking call, MPI_Allreduce. It takes the lock only without MPI_THREAD_MULTIPLE.
  template <class... Parameters, class... Arguments>
  void call_and_block(int (*function)(Parameters...), Arguments... arguments) {
    if (!is_thread_multiple) return call(function, arguments...);
    check(function(arguments...));
  }

  /// Runs `work` unless MPI is finalized. For destructors, which cannot report errors.
  template <class Work>
  void clean_up(const Work& work) {
    const Lock held = lock();
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0) work();
  }

  bool is_thread_multiple = false;

  /// Leaks the memory of a message that was abandoned in flight, since MPI may use it at any later time.
  static void abandon(std::shared_ptr<void> memory) { new std::shared_ptr<void>(std::move(memory)); }

 private:
  std::timed_mutex mutex_;
};

}  // namespace ringfuse::comm::mpi
