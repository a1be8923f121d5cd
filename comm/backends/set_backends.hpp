#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/topology.hpp>

namespace ringfuse {
class Device;
class Stream;
}  // namespace ringfuse

namespace ringfuse::comm {

struct NcclModule;

/// What to do when ranks share a GPU, or MIG slices of one, which NCCL refuses.
struct NcclFallback {
  /// If set, such ranks fall back to pinned memory, and the first member warns. Otherwise they fail.
  std::function<void(std::string_view)> warn{};

  std::string mpi_setting = "--transport mpi";  ///< The flag or variable that selects MPI, for messages.
};

/// The settings that all backends of an engine share.
struct BackendSetup {
  const Topology& topology;
  const NcclModule* nccl;  ///< Null to stage GPU tensors through pinned memory.
  Algorithm algorithm;
  host::Tuning tuning;
  bool wants_ring = false;
  NcclFallback fallback{};
};

/// The backends of one set of ranks: for host memory and, from the first collective on a GPU, for that.
class SetBackends {
 public:
  SetBackends(Transport& transport, BackendSetup setup, std::vector<int> members);

  const std::vector<int>& members() const { return members_; }
  int member_index_of(int rank) const;

  Backend& host() const { return *host_; }

  /// Collective, once all members have a GPU. Chooses between NCCL and pinned memory.
  Task add_gpu(Device& gpu, Stream& stream);
  bool has_gpu() const { return staged_ != nullptr; }

  /// NCCL cannot compute Adasum, so that goes through pinned memory in any case.
  bool uses_nccl_for(ReduceOp op) const { return nccl_ && !is_adasum(op); }
  Backend& gpu(ReduceOp op = ReduceOp::sum) const { return uses_nccl_for(op) ? *nccl_ : *staged_; }

  /// Throws if work that is queued on the GPU has failed.
  void check() const;

  /// Unblocks whatever waits for NCCL on the device. Nothing may run after this.
  void abort_nccl() { nccl_.reset(); }

 private:
  Task find_ranks_sharing_gpu(const Device& gpu, std::vector<int>& ranks);

  BackendSetup setup_;
  std::vector<int> members_;
  int member_index_;
  std::unique_ptr<Backend> host_;
  std::unique_ptr<Backend> staged_;
  std::unique_ptr<Backend> nccl_;
};

}  // namespace ringfuse::comm
