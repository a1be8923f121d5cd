#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/backends/host/host_backend.hpp>
#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/backends/set_backends.hpp>
#include <ringfuse/comm/backends/staged_backend.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

SetBackends::SetBackends(Transport& transport, BackendSetup setup, std::vector<int> members)
    : setup_(std::move(setup)),
      members_(std::move(members)),
      member_index_(member_index_of(transport.rank())),
      host_(host::make_backend(transport, setup_.topology, members_, setup_.algorithm, setup_.tuning)) {}

int SetBackends::member_index_of(int rank) const {
  return static_cast<int>(std::ranges::find(members_, rank) - members_.begin());
}

/// Finds the first two members that NCCL would see on the same GPU, if any. NCCL compares the host and the bus id.
Task SetBackends::find_ranks_sharing_gpu(const Device& gpu, std::vector<int>& ranks) {
  const char* host_id = std::getenv("NCCL_HOSTID");
  const std::string host =
      host_id != nullptr ? host_id : std::to_string(setup_.topology.node_of(members_[member_index_]));
  std::vector<std::int64_t> gpu_ids(members_.size());
  gpu_ids[member_index_] = static_cast<std::int64_t>(std::hash<std::string>()(host + '/' + gpu.bus_id()) >> 1U);
  Work work{Collective::all_reduce, {DType::int64, DType::int64, ReduceOp::max}};
  work.pieces.push_back({gpu_ids.data(), gpu_ids.data(), std::ssize(gpu_ids)});
  co_await host_->run(work);
  std::map<std::int64_t, int> owners;
  for (std::size_t member = 0; member < gpu_ids.size() && ranks.empty(); ++member) {
    const auto [owner, is_new] = owners.emplace(gpu_ids[member], members_[member]);
    if (!is_new) ranks = {owner->second, members_[member]};
  }
}

Task SetBackends::add_gpu(Device& gpu, Stream& stream) {
  std::vector<int> sharers;
  if (setup_.nccl != nullptr) co_await find_ranks_sharing_gpu(gpu, sharers);
  const NcclFallback& fallback = setup_.fallback;
  if (!sharers.empty()) {
    const std::string cause = fmt::format("ranks {} and {} share a GPU or its MIG slices, which NCCL does not support",
                                          sharers[0], sharers[1]);
    if (!fallback.warn)
      throw JobError(fmt::format("{}. Give each rank a whole GPU, or use {}", cause, fallback.mpi_setting),
                     /*bad_input=*/true);
    if (member_index_ == 0) fallback.warn(cause + ". GPU tensors go through host memory, which is slower");
  }
  staged_ = make_staged_backend(*host_, gpu, stream);
  if (setup_.nccl == nullptr || !sharers.empty()) co_return;
  const NcclModule::Membership membership{member_index_, static_cast<int>(members_.size()), *host_, setup_.wants_ring,
                                          fallback.mpi_setting};
  nccl_ = setup_.nccl->make_backend(membership, gpu, stream);
}

void SetBackends::check() const {
  if (nccl_) nccl_->check();
}

}  // namespace ringfuse::comm
