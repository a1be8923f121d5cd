#pragma once

#include <future>
#include <thread>

#include <nccl.h>

#include <ringfuse/comm/backends/nccl/module.hpp>

namespace ringfuse::comm {

/// The version code, such as 22809 for 2.28.9.
int nccl_version();

/// Whether communicators are made blocking.
bool nccl_blocks();

/// One NCCL communicator. From 2.26 on it is non-blocking, which is what makes it safe to abort at any time. A call may
/// then return before its kernel is on the stream, and nothing may be queued behind it until NCCL says that it is.
class NcclCommunicator {
 public:
  NcclCommunicator(const NcclModule::Membership& membership, Stream& stream)
      : membership_(membership), stream_(stream) {}
  ~NcclCommunicator();
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  /// Null until it connects.
  ncclComm_t get() const { return handle_; }

  /// `is_ring` restricts the communicator to the ring algorithm. No other thread may initialise NCCL meanwhile.
  Task connect(bool is_ring);

  void require_success(ncclResult_t result) const;

  /// Whether NCCL is still enqueuing the last call. Throws asynchronous errors, such as a network failure.
  bool in_progress() const;

  /// Aborts kernels that wait for another rank, as the destructor does. One communicator's abort waits for the kernels
  /// of the others, so call this on all of them before destroying any.
  void start_abort();

 private:
  const NcclModule::Membership& membership_;
  Stream& stream_;
  ncclComm_t handle_ = nullptr;
  std::thread aborting_;
  std::future<void> aborted_;
};

/// Whether the user or the site has configured NCCL's choice of algorithm. Call it after the first `connect`, in which
/// NCCL loads its plugins and reads its config files into the environment.
bool has_nccl_tuning();

}  // namespace ringfuse::comm
