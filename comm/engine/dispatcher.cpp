#include <numeric>
#include <utility>

#include <ringfuse/comm/engine/dispatcher.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {
namespace {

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
  add_set(0, all_ranks);
}

void Dispatcher::add_set(int set, const std::vector<int>& members) {
  sets_.try_emplace(set, setup_.transport, setup_.backends, members);
}

void Dispatcher::attach(Device& gpu) {
  stream_ = gpu.make_side_stream();
  tail_ = gpu.make_event();
  gpu_ = &gpu;
}

Task Dispatcher::run(int set, bool on_gpu, const Work& work, std::string_view name) {
  SetBackends& backends = sets_.at(set);
  if (on_gpu && !backends.has_gpu()) co_await backends.add_gpu(*gpu_, *stream_);
  Stream* const stream = on_gpu ? stream_.get() : nullptr;
  const std::optional<Timeline::Timestamp> start = setup_.timeline.now(stream);
  Backend& backend = on_gpu ? backends.gpu(work.arithmetic.op) : backends.host();
  co_await backend.run(work);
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
  rows.assign(set.members().size(), 0);
  Work work{Collective::all_reduce, {DType::int64, DType::int64}};
  work.pieces.push_back({rows.data(), rows.data(), std::ssize(rows)});
  if (operation.signature.collective == Collective::all_gather) {
    rows[set.member_index_of(setup_.transport.rank())] = operation.inputs[0].shape()[0];
  } else {
    work.collective = Collective::all_to_all;
    work.pieces[0].from = operation.sent_rows.data();
    work.receive_counts = work.send_counts = std::vector<std::int64_t>(rows.size(), 1);
  }
  co_await set.host().run(work);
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
  if (work.collective == Collective::broadcast)
    work.root = sets_.at(first.name.set).member_index_of(first.signature.root);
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
  for (auto& [id, set] : sets_) set.abort_nccl();
  return std::make_shared<std::map<int, SetBackends>>(std::exchange(sets_, {}));
}

bool Dispatcher::poll_device() {
  if (!device_is_busy_) return false;
  for (const auto& [id, set] : sets_) set.check();
  device_is_busy_ = !tail_->done();
  while (!on_device_.empty() && on_device_.front()[0]->finished->done()) on_device_.pop_front();
  return device_is_busy_ = device_is_busy_ || !on_device_.empty();
}

}  // namespace ringfuse::comm
