#include <algorithm>

#include <ringfuse/optim/sharding/shard_transfers.hpp>

namespace ringfuse::optim {

ShardTransfers::PassKind ShardTransfers::vote(PassKind own) {
  const std::int64_t number =
      queue_.start_max(static_cast<std::int32_t>(own), "the start of the next pass, or the update");
  // Backward always wins, so such a rank need not wait for the others.
  return own == PassKind::backward ? own : static_cast<PassKind>(queue_.wait_for_max(number));
}

void ShardTransfers::start_pass(PassKind kind) {
  finish_pass();
  if (plan_.options().stage > 1) {  // Stage 1 has one backward pass in every step, and no other.
    for (PassKind chosen = vote(kind); chosen != kind; chosen = vote(kind)) serve(chosen);
  }
  rest_ = kind == PassKind::forward ? order_.forward : order_.backward;
}

/// Not in `begin_backward`, since a backward pass may reach no parameter.
void ShardTransfers::start_backward_once() {
  if (!is_in_backward_ || std::exchange(has_started_backward_, true)) return;
  start_pass(PassKind::backward);
  start_what_is_ready();
}

void ShardTransfers::serve(PassKind kind) {
  rest_ = kind == PassKind::forward ? order_.forward : order_.backward;
  finish_pass();
}

void ShardTransfers::finish_pass() {
  while (!rest_.empty()) {
    if (gathers_.size() > TransferOrder::prefetch) drop_gathers(1);
    start_next();
  }
  drop_gathers(gathers_.size());
}

void ShardTransfers::start_next() {
  const auto [bucket, is_gather] = rest_.front();
  rest_ = rest_.subspan(1);
  if (!is_gather) {
    ++reductions_;
    return gradients_.reduce(bucket);
  }
  const Tensor whole = weights_.pack(bucket);
  gathers_.push_back({bucket, queue_.all_gather(whole, plan_.buckets()[bucket].gather_name), whole});
}

void ShardTransfers::start_what_is_ready() {
  const auto is_ready = [this](const Transfer& next) {
    return next.is_gather ? gathers_.size() < TransferOrder::prefetch : !gradients_.is_awaited(next.bucket);
  };
  while (!rest_.empty() && is_ready(rest_.front())) start_next();
}

void ShardTransfers::drop_gathers(std::size_t count) {
  for (; count > 0; --count, gathers_.pop_front()) queue_.wait(gathers_.front().number);
}

void ShardTransfers::fetch(std::size_t bucket) {
  start_backward_once();
  if (recent_.touch(bucket)) return queue_.flush();
  const auto gathers_it = [bucket](std::span<const Transfer> transfers) {
    return std::ranges::find(transfers, Transfer{bucket, /*is_gather=*/true}) != transfers.end();
  };
  while (gathers_.empty() || gathers_.front().bucket != bucket) {
    if (!gathers_.empty()) {
      drop_gathers(1);
    } else if (gathers_it(rest_)) {
      start_next();
    } else {
      start_pass(is_in_backward_ && gathers_it(order_.backward) ? PassKind::backward : PassKind::forward);
    }
  }
  const Gather arriving = std::move(gathers_.front());
  gathers_.pop_front();
  if (const std::optional<std::size_t> oldest = recent_.add(bucket)) weights_.release(*oldest);
  weights_.hold(bucket, arriving.whole);
  start_what_is_ready();
  queue_.wait(arriving.number);
  queue_.flush();
}

void ShardTransfers::assign(std::size_t tensor, const Tensor& value) const {
  for (const Gather& gather : gathers_) {
    if (gather.bucket == plan_.all().bucket_of(tensor)) gather.whole.rows(plan_.in_bucket(tensor)).copy_from(value);
  }
}

void ShardTransfers::begin_backward(bool is_last) {
  is_in_backward_ = is_last || plan_.options().stage > 1;
  has_started_backward_ = false;
  reductions_ = 0;
}

std::size_t ShardTransfers::advance() {
  start_backward_once();
  start_what_is_ready();
  queue_.flush();
  return reductions_;
}

void ShardTransfers::end_backward() {
  is_in_backward_ = false;
  if (!has_started_backward_) return;
  finish_pass();
  release_weights();
  queue_.flush();
}

void ShardTransfers::join() {
  finish_pass();
  for (PassKind chosen = vote(PassKind::none); chosen != PassKind::none; chosen = vote(PassKind::none)) serve(chosen);
}

void ShardTransfers::finish_step() {
  finish_pass();
  const bool needs_backward = plan_.options().stage == 1 ? !has_started_backward_ : gradients_.has_leftovers();
  if (needs_backward) start_pass(PassKind::backward);
  plan_.options().stage == 1 ? finish_pass() : join();
  has_started_backward_ = false;
  release_weights();
}

void ShardTransfers::release_weights() {
  for (const std::size_t bucket : recent_.take_all()) weights_.release(bucket);
}

}  // namespace ringfuse::optim
