#pragma once

#include <future>
#include <thread>

#include <nccl.h>

#include <ringfuse/comm/backends/nccl/module.hpp>

namespace ringfuse::comm {

/// As in 22809.
int nccl_version();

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

  /// With `is_ring`, it has no algorithm but the ring. No other thread may set NCCL up meanwhile.
  Task connect(bool is_ring);

  void require_success(ncclResult_t result) const;

  /// Also where a fault of the network shows.
  bool in_progress() const;

  /// Ends the kernels that wait for another rank. The destructor does it too; but one communicator's abort waits for
  /// the kernels of the others, so start on all before any is destroyed.
  void start_abort();

 private:
  const NcclModule::Membership& membership_;
  Stream& stream_;
  ncclComm_t handle_ = nullptr;
  std::thread aborting_;
  std::future<void> aborted_;
};

/// Whether the user or the site has told NCCL how to choose. It loads plugins, and reads its files into the
/// environment, when it first connects, so ask after that.
bool has_nccl_tuning();

}  // namespace ringfuse::comm
