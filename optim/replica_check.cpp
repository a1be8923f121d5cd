#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/replica_check.hpp>
#include <ringfuse/optim/segments.hpp>

namespace ringfuse::optim {
namespace {

constexpr std::uint64_t extend(std::uint64_t checksum, std::uint64_t value) {
  return (checksum ^ value) * 0x100000001B3U;  // As FNV-1a does.
}

}  // namespace

ReplicaCheck::ReplicaCheck(comm::Engine& engine, std::vector<Replica> replicas)
    : engine_(engine),
      replicas_(std::move(replicas)),
      arrived_(engine.device().make_event()),
      serial_(engine.next_serial()) {
  SegmentTable table;
  for (const Replica& replica : replicas_) {
    // The kernel reads 32-bit words, of which one may hold two weights.
    const std::int64_t per_word = size_of(DType::fp32) / size_of(replica.values.type());
    Range all{segments_of_replica_.empty() ? 0 : segments_of_replica_.back().end(), 0};
    for (const auto& [name, elements] : replica.tensors) {
      segments_of_tensor_.emplace_back(name,
                                       table.add({elements.begin / per_word, divide_up(elements.size, per_word)}, 0));
      all.size += segments_of_tensor_.back().second.size;
    }
    segments_of_replica_.push_back(all);
  }
  segments_ = table.upload(engine.device());
  sums_ = Tensor::zeros(engine.device(), {segments_.shape()[0]}, DType::int32);
  copy_ = engine.device().staging_memory().allocate(sums_.bytes());
}

ReplicaCheck::~ReplicaCheck() { wait_before_freeing(*arrived_); }

void ReplicaCheck::start(std::int64_t step) {
  if (step == started_) return;
  started_ = step;
  Stream& stream = sums_.stream();
  for (std::size_t replica = 0; replica < replicas_.size(); ++replica) {
    const Range own = segments_of_replica_[replica];
    stream.launch(kernels::SegmentChecksums{replicas_[replica].values.data<float>(),
                                            segments_.rows(own).data<kernels::Segment>(), own.size,
                                            sums_.rows(own).data<std::uint32_t>()});
  }
  stream.copy(copy_.get(), sums_.data(), sums_.bytes(), Stream::Copy::to_host);
  stream.record(*arrived_);
}

std::vector<std::uint64_t> ReplicaCheck::tensor_checksums() const {
  const auto* sums = static_cast<const std::uint32_t*>(copy_.get());
  std::vector<std::uint64_t> checksums;
  for (const auto& [name, segments] : segments_of_tensor_) {
    std::uint64_t& checksum = checksums.emplace_back();
    for (const std::uint32_t sum : std::span(sums + segments.begin, segments.size)) checksum = extend(checksum, sum);
  }
  return checksums;
}

void ReplicaCheck::finish() {
  if (finished_ == started_) return;
  finished_ = started_;
  {
    const comm::Activity::Scope waiting = engine_.world().activity().wait_for_device();
    arrived_->synchronize();
  }
  engine_.check();
  const std::vector<std::uint64_t> tensors = tensor_checksums();
  std::uint64_t own = 0;
  for (const std::uint64_t tensor : tensors) own = extend(own, tensor);

  // One max-reduction finds both the largest checksum and the complement of the smallest.
  const std::array both{own, ~own};
  const Tensor extremes = Tensor::from_bytes(engine_.host(), {2}, DType::int64, std::as_bytes(std::span(both)));
  comm::all_reduce(engine_, fmt::format("(checksum of replica {})", serial_), extremes, {.op = comm::ReduceOp::max})
      .wait();
  if (!std::ranges::equal(extremes.to_bytes(), std::as_bytes(std::span(both))))
    throw_drift_error(finished_, own, tensors);
}

void ReplicaCheck::throw_drift_error(std::int64_t step, std::uint64_t own, const std::vector<std::uint64_t>& tensors) {
  comm::World& world = engine_.world();
  comm::barrier(engine_);  // A rank that left reductions in flight would look like a network fault to the others.
  const std::vector<std::uint64_t> all = world.all_gather(own);
  std::map<std::uint64_t, int> votes;
  for (const std::uint64_t checksum : all) ++votes[checksum];
  const auto majority = std::ranges::max_element(all, {}, [&](std::uint64_t checksum) { return votes[checksum]; });
  const auto reference = static_cast<int>(majority - all.begin());
  const auto outlier =
      static_cast<int>(std::ranges::find_if(all, [&](auto each) { return each != *majority; }) - all.begin());

  std::vector<std::uint64_t> expected = tensors;
  std::vector<std::uint64_t> found = tensors;
  world.broadcast(std::as_writable_bytes(std::span(expected)), reference);
  world.broadcast(std::as_writable_bytes(std::span(found)), outlier);
  const std::size_t tensor = std::ranges::mismatch(expected, found).in1 - expected.begin();
  throw comm::JobError(
      fmt::format(
          "the weights of {} have drifted: after step {}, its {} differs from that of {}, with which {} of the {} "
          "ranks agree. Check that host's memory and device, and that nothing but the optimizer writes weights",
          world.name_of(outlier), step, segments_of_tensor_.at(tensor).first, world.name_of(reference),
          votes[*majority], world.size()),
      /*bad_input=*/false);
}

}  // namespace ringfuse::optim
