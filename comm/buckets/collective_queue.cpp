#include <utility>

#include <ringfuse/comm/buckets/collective_queue.hpp>

namespace ringfuse::comm {

CollectiveQueue::CollectiveQueue(Engine* engine, std::size_t capacity) : engine_(engine) {
  schedule_.buckets.resize(capacity + 1);  // The watchdog may still read the slot of the latest collective.
  if (engine == nullptr) return;
  for (BucketSchedule::Bucket& bucket : schedule_.buckets) {
    bucket.ready = engine->device().make_event();
    bucket.finished = engine->device().make_event();
  }
  schedule_.join_error = "a rank that joins would take its shard with it. Keep calling step, without backward";
  if (!engine->register_buckets(schedule_))
    throw JobError("a sharded optimizer needs an engine of its own. Destroy the other optimizer first",
                   /*bad_input=*/true);
}

CollectiveQueue::~CollectiveQueue() {
  if (engine_ != nullptr) engine_->unregister_buckets();
}

std::int64_t CollectiveQueue::start(Work work, const Tensor& input, const Tensor& output,
                                    const std::string& description, bool is_on_host) {
  wait(started_ - std::ssize(schedule_.buckets) + 1);
  BucketSchedule::Bucket& bucket = slot(started_);
  work.pieces = {{input.data(), output.data(), input.size()}};
  work.output_count = output.size();
  bucket.work = std::move(work);
  bucket.values = input;
  bucket.output = output;
  bucket.description = description;
  bucket.is_on_host = is_on_host;
  if (engine_ == nullptr) return started_++;
  if (!is_on_host) {
    engine_->timeline().begin_wait();
    input.stream().record(*bucket.ready);
  }
  if (engine_->clock().logs_transfers()) engine_->log_transfer(bucket);
  engine_->mark_buckets_ready(1, /*wakes=*/false);
  return started_++;
}

std::int64_t CollectiveQueue::reduce_scatter(const Tensor& input, const Tensor& output, DType wire,
                                             const std::string& description) {
  Work work{Collective::reduce_scatter, {DType::fp32, wire, ReduceOp::average}};
  work.send_counts.assign(input.size() / output.size(), output.size());
  return start(std::move(work), input, output, description);
}

std::int64_t CollectiveQueue::all_gather(const Tensor& whole, const std::string& description) {
  const int ranks = engine_ != nullptr ? engine_->world().size() : 1;
  const Range own = even_part({0, whole.size()}, ranks, engine_ != nullptr ? engine_->world().rank() : 0);
  Work work{Collective::all_gather, {whole.type(), whole.type()}};
  work.receive_counts.assign(ranks, own.size);
  return start(std::move(work), whole.rows(own), whole, description);
}

std::int64_t CollectiveQueue::all_reduce(const Tensor& values, ReduceOp op, const std::string& description) {
  return start({Collective::all_reduce, {values.type(), values.type(), op}}, values, values, description);
}

std::int64_t CollectiveQueue::start_max(std::int32_t own, const std::string& description) {
  latest_own_ = own;
  const Tensor value = engine_ != nullptr
                           ? Tensor::from_bytes(engine_->host(), {}, DType::int32, std::as_bytes(std::span(&own, 1)))
                           : Tensor();
  return start({Collective::all_reduce, {DType::int32, DType::int32, ReduceOp::max}}, value, value, description,
               /*is_on_host=*/true);
}

std::int32_t CollectiveQueue::wait_for_max(std::int64_t number) {
  const Tensor value = slot(number).values;
  if (engine_ == nullptr) return latest_own_;
  const Phase phase = engine_->clock().enter(Phase::exchange);
  engine_->clock().note_needed(&slot(number));
  engine_->wait_for_buckets(number + 1);
  engine_->clock().enter(phase);
  return *value.data<std::int32_t>();
}

void CollectiveQueue::wait(std::int64_t number) {
  if (number < waited_) return;
  if (engine_ != nullptr) {
    const Phase phase = engine_->clock().enter(Phase::exchange);
    for (std::int64_t each = waited_; each <= number; ++each) engine_->clock().note_needed(&slot(each));
    engine_->wait_for_buckets(number + 1);
    std::int64_t on_device = number;
    while (on_device >= waited_ && slot(on_device).is_on_host) --on_device;
    if (on_device >= waited_) engine_->device().compute_stream().wait(*slot(on_device).finished);
    engine_->clock().enter(phase);
  }
  for (; waited_ <= number; ++waited_) slot(waited_).values = slot(waited_).output = {};
}

void CollectiveQueue::flush() {
  if (engine_ != nullptr && std::exchange(flushed_, started_) < started_ && !engine_->have_buckets_run(started_))
    engine_->mark_buckets_ready(0);
}

}  // namespace ringfuse::comm
