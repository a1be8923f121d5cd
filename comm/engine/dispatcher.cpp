#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/backends/host/host_backend.hpp>
#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/comm/backends/staged_backend.hpp>
#include <ringfuse/comm/engine/dispatcher.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {
namespace {

int member_index_of(const std::vector<int>& members, int rank) {
  return static_cast<int>(std::ranges::lower_bound(members, rank) - members.begin());
}

std::vector<std::int64_t> elements_in(std::vector<std::int64_t> rows, Shape shape) {
  if (rows.empty()) return rows;
  shape[0] = 1;
  for (std::int64_t& count : rows) count *= element_count(shape);
  return rows;
}

}  // namespace

Dispatcher::Dispatcher(Setup setup)
    : setup_(std::move(setup)),
      gpu_(setup_.device.kind() != "cpu" ? &setup_.device : nullptr),
      stream_(setup_.device.make_side_stream()),
      tail_(setup_.device.make_event()) {
  std::vector<int> all_ranks(setup_.transport.size());
  std::iota(all_ranks.begin(), all_ranks.end(), 0);
  add_set(0, std::move(all_ranks));
}

void Dispatcher::add_set(int set, std::vector<int> members) {
  SetBackends& added = sets_[set];
  added.member_index = member_index_of(members, setup_.transport.rank());
  added.host = host::make_backend(setup_.transport, setup_.topology, members, setup_.algorithm, setup_.tuning);
  added.members = std::move(members);
}

/// Finds the first two members that NCCL would see on the same GPU, if any. NCCL compares the host and the bus id.
Task Dispatcher::find_ranks_sharing_gpu(const SetBackends& set, std::vector<int>& ranks) {
  const char* host_id = std::getenv("NCCL_HOSTID");
  const std::string host =
      host_id != nullptr ? host_id : std::to_string(setup_.topology.node_of(setup_.transport.rank()));
  std::vector<std::int64_t> gpu_ids(set.members.size());
  gpu_ids[set.member_index] = static_cast<std::int64_t>(std::hash<std::string>()(host + '/' + gpu_->bus_id()) >> 1U);
  Work work{Collective::all_reduce, {DType::int64, DType::int64, ReduceOp::max}};
  work.pieces.push_back({gpu_ids.data(), gpu_ids.data(), std::ssize(gpu_ids)});
  co_await set.host->run(work);
  std::map<std::int64_t, int> owners;
  for (std::size_t member = 0; member < gpu_ids.size() && ranks.empty(); ++member) {
    const auto [owner, is_new] = owners.emplace(gpu_ids[member], set.members[member]);
    if (!is_new) ranks = {owner->second, set.members[member]};
  }
}

Task Dispatcher::add_gpu_backend(SetBackends& set) {
  std::vector<int> sharers;
  if (setup_.nccl != nullptr) co_await find_ranks_sharing_gpu(set, sharers);
  if (!sharers.empty()) {
    const NcclFallback& fallback = setup_.fallback;
    const std::string cause = fmt::format("ranks {} and {} share a GPU or its MIG slices, which NCCL does not support",
                                          sharers[0], sharers[1]);
    if (!fallback.warn)
      throw JobError(fmt::format("{}. Give each rank a whole GPU, or use {}", cause, fallback.mpi_setting),
                     /*bad_input=*/true);
    if (set.member_index == 0) fallback.warn(cause + ". GPU tensors go through host memory, which is slower");
  }
  set.has_nccl = setup_.nccl != nullptr && sharers.empty();
  const NcclModule::Membership membership{set.member_index, static_cast<int>(set.members.size()), *set.host,
                                          setup_.wants_ring, setup_.fallback.mpi_setting};
  set.gpu = set.has_nccl ? setup_.nccl->make_backend(membership, *gpu_, *stream_)
                         : make_staged_backend(*set.host, *gpu_, *stream_);
}

void Dispatcher::attach(Device& gpu) {
  stream_ = gpu.make_side_stream();
  tail_ = gpu.make_event();
  gpu_ = &gpu;
}

Backend& Dispatcher::backend(int set, bool on_gpu) { return on_gpu ? *sets_.at(set).gpu : *sets_.at(set).host; }

Task Dispatcher::run(int set, bool on_gpu, const Work& work, std::string_view name) {
  if (on_gpu && !sets_.at(set).gpu) co_await add_gpu_backend(sets_.at(set));
  Stream* const stream = on_gpu ? stream_.get() : nullptr;
  const std::optional<Timeline::Timestamp> start = setup_.timeline.now(stream);
  co_await backend(set, on_gpu).run(work);
  if (start)
    setup_.timeline.add_collective(name, work.collective, work.count() * size_of(work.arithmetic.wire), *start, stream);
  if (!on_gpu) co_return;
  stream_->record(*tail_);
  device_is_busy_ = true;
}

Task Dispatcher::run_bucket(const ScheduledBucket& bucket) {
  const bool on_gpu = has_gpu() && !bucket.is_on_host;
  if (!bucket.is_on_host) {
    // Queue the wait only now. Queued earlier, it would hold up previous buckets until backward had filled this one.
    const ProfileRange range(setup_.device, "wait for gradients");
    stream_->wait(*bucket.ready);
    setup_.timeline.end_wait(bucket.description, on_gpu ? stream_.get() : nullptr);
  }
  const std::string_view name = bucket.description;
  co_await run(0, on_gpu, bucket.work, name);
  if (on_gpu && bucket.finished) stream_->record(*bucket.finished);
}

Task Dispatcher::run_named(const Operations& operations) {
  Operation& first = *operations[0];
  const Collective collective = first.signature.collective;
  for (const auto& operation : operations) {
    if (operation->submitted) setup_.timeline.add_negotiation(operation->name.text, collective, *operation->submitted);
  }
  if (collective == Collective::barrier) {
    co_await barrier(first.name.set);
    co_return;
  }
  if (collective == Collective::all_gather || collective == Collective::all_to_all) {
    co_await exchange_row_counts(first);
    make_output(first);
  }
  for (const auto& operation : operations) {
    if (operation->ready) stream_->wait(*operation->ready);
  }
  const Work work = work_for(operations);
  co_await run(first.name.set, first.signature.on_gpu, work, first.name.text);
  if (!first.signature.on_gpu) co_return;
  const std::shared_ptr<Event> finished = gpu_->make_event();
  stream_->record(*finished);
  for (const auto& operation : operations) operation->finished = finished;
  on_device_.push_back(operations);
}

Task Dispatcher::exchange_row_counts(Operation& operation) {
  const SetBackends& set = sets_.at(operation.name.set);
  std::vector<std::int64_t>& rows = operation.received_rows;
  rows.assign(set.members.size(), 0);
  Work work{Collective::all_reduce, {DType::int64, DType::int64}};
  work.pieces.push_back({rows.data(), rows.data(), std::ssize(rows)});
  if (operation.signature.collective == Collective::all_gather) {
    rows[set.member_index] = operation.inputs[0].shape()[0];
  } else {
    work.collective = Collective::all_to_all;
    work.pieces[0].from = operation.sent_rows.data();
    work.receive_counts = work.send_counts = std::vector<std::int64_t>(rows.size(), 1);
  }
  co_await set.host->run(work);
}

void Dispatcher::make_output(Operation& operation) {
  const Tensor& input = operation.inputs[0];
  Shape shape = input.shape();
  shape[0] = std::accumulate(operation.received_rows.begin(), operation.received_rows.end(), std::int64_t{0});
  operation.outputs = {Tensor::empty(input.device(), shape, input.type())};
  // Kernels queued since the submission may still use the memory that the output has just reused.
  if (operation.ready) input.stream().record(*operation.ready);
}

Work Dispatcher::work_for(const Operations& operations) const {
  const Operation& first = *operations[0];
  Work work{first.signature.collective, first.signature.arithmetic};
  for (const auto& operation : operations) {
    for (std::size_t i = 0; i < operation->inputs.size(); ++i) {
      work.pieces.push_back({operation->inputs[i].data(), operation->outputs[i].data(), operation->inputs[i].size()});
    }
  }
  work.send_counts = elements_in(first.sent_rows, first.inputs[0].shape());
  work.receive_counts = elements_in(first.received_rows, first.inputs[0].shape());
  work.output_count = first.outputs[0].size();
  work.root = member_index_of(sets_.at(first.name.set).members, first.signature.root);
  work.is_fused = operations.size() > 1;
  return work;
}

/// Negotiation has already shown that all members are here. On GPUs the barrier also waits for their queued work, so
/// that no rank destroys its NCCL communicator while another still needs it.
Task Dispatcher::barrier(int set) {
  if (!has_gpu() && !setup_.expects_gpu) co_return;
  co_await [&] { return !poll_device(); };
  Work work{Collective::all_reduce};
  work.pieces.push_back({.count = 1});
  co_await reduce_zeros(set, /*on_gpu=*/false, std::move(work));
}

Task Dispatcher::run_bucket_with_zeros(const Work& work) { return reduce_zeros(0, has_gpu(), work); }

Task Dispatcher::run_named_with_zeros(const std::vector<Submission>& entries) {
  const Signature& signature = entries[0].signature;
  if (signature.collective == Collective::barrier) return barrier(entries[0].name.set);
  Work work{.arithmetic = signature.arithmetic, .is_fused = entries.size() > 1};
  for (const Submission& entry : entries) {
    for (const Shape& shape : entry.signature.shapes) work.pieces.push_back({.count = element_count(shape)});
  }
  return reduce_zeros(entries[0].name.set, signature.on_gpu, std::move(work));
}

Task Dispatcher::reduce_zeros(int set, bool on_gpu, Work work) {
  if (on_gpu && !has_gpu())
    throw Error("the other ranks reduce on GPUs, but this one has joined without naming its GPU. Pass the GPU to join");
  const std::int64_t bytes = work.count() * size_of(work.arithmetic.type);
  std::vector<std::byte> on_host(on_gpu ? 0 : bytes);
  const std::shared_ptr<void> on_device = on_gpu ? stream_->memory().allocate(bytes) : nullptr;
  if (on_gpu) stream_->zero(on_device.get(), bytes);
  void* zeros = on_gpu ? on_device.get() : on_host.data();
  work.pieces.assign(1, {zeros, zeros, work.count()});
  co_await run(set, on_gpu, work, "zeros, after a join");
}

std::shared_ptr<void> Dispatcher::abort() {
  for (auto& [id, set] : sets_) {
    if (set.has_nccl) set.gpu.reset();
  }
  return std::make_shared<std::map<int, SetBackends>>(std::exchange(sets_, {}));
}

bool Dispatcher::poll_device() {
  if (!device_is_busy_) return false;
  for (const auto& [id, set] : sets_) {
    if (set.gpu) set.gpu->check();
  }
  device_is_busy_ = !tail_->done();
  while (!on_device_.empty() && on_device_.front()[0]->finished->done()) on_device_.pop_front();
  return device_is_busy_ = device_is_busy_ || !on_device_.empty();
}

}  // namespace ringfuse::comm
