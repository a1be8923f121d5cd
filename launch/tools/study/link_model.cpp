#include <algorithm>
#include <bit>
#include <cmath>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/study/link_model.hpp>

namespace ringfuse::launch {
namespace {

/// A collective takes `hops` latencies, and each node's link carries the message `passes` times.
struct TransferCost {
  double hops = 0;
  double passes = 0;
};

TransferCost cost_of(const Transfer& transfer, bool uses_nccl) {
  const std::string& collective = transfer.collective;
  // The host's all-reduce sums within each node first.
  const bool is_over_nodes = !uses_nccl && transfer.nodes > 1 && collective == "all-reduce";
  const std::int64_t positions = is_over_nodes ? transfer.nodes : transfer.ranks;
  const auto count = static_cast<double>(positions);
  const auto doublings = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(positions - 1)));
  if (positions == 1 || collective == "receive") return {};
  if (collective == "send") return {1, 1};
  if (io::is_among(collective, {"all-gather", "reduce-scatter", "gather", "scatter"}))
    return {count - 1, (count - 1) / count};
  if (collective == "all-to-all") {
    const auto nodes = static_cast<double>(transfer.nodes);
    return {1, nodes > 1 ? count / nodes * (nodes - 1) / nodes : (count - 1) / count};
  }
  if (collective == "broadcast") return {doublings, 1};
  const bool is_ring =
      uses_nccl || comm::ring_or_doubling(static_cast<int>(positions),
                                          std::min<std::int64_t>(transfer.bytes, 1LL << 40)) == comm::Algorithm::ring;
  return is_ring ? TransferCost{2 * (count - 1), 2 * (count - 1) / count} : TransferCost{doublings, doublings};
}

bool has_nccl(const Measurement& run) { return run.transport.starts_with("NCCL"); }

}  // namespace

std::optional<LinkModel> fit_link(const Measurement& run) {
  if (run.all_reduce.empty() || run.ranks.size() < 2) return std::nullopt;
  const auto cost = [&](const AllReduceTiming& timing) {
    return cost_of({"all-reduce", timing.bytes, std::ssize(run.ranks), run.nodes}, has_nccl(run));
  };
  const AllReduceTiming small = std::ranges::min(run.all_reduce, {}, &AllReduceTiming::seconds);
  const AllReduceTiming& large = run.all_reduce.back();
  const double latency = small.seconds / cost(small).hops;
  const double streaming = std::max(large.seconds - cost(large).hops * latency, large.seconds / 2);
  return LinkModel{latency, cost(large).passes * static_cast<double>(large.bytes) / streaming};
}

double transfer_seconds(const Transfer& transfer, const LinkModel& link, std::int64_t ranks_per_node, bool uses_nccl) {
  const TransferCost cost = cost_of(transfer, uses_nccl);
  const double groups =
      std::max(static_cast<double>(ranks_per_node * transfer.nodes) / static_cast<double>(transfer.ranks), 1.0);
  return cost.hops * link.latency + groups * cost.passes * static_cast<double>(transfer.bytes) / link.bytes_per_s;
}

double non_overlapped_seconds(const std::vector<TimedTransfer>& transfers, double busy) {
  // A wait may be for a collective of the step before, so it takes some steps to reach the steady state.
  constexpr std::size_t steps = 4;
  struct Event {
    double time = 0;
    bool is_wait = false;
    std::size_t index = 0;

    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  for (std::size_t index = 0; index < steps * transfers.size(); ++index) {
    const TimedTransfer& each = transfers[index % transfers.size()];
    const std::size_t step = index / transfers.size();
    const double start = busy * static_cast<double>(step);
    events.push_back({start + each.submitted, /*is_wait=*/false, index});
    if (each.needed >= 0) events.push_back({start + std::max(each.needed, each.submitted), /*is_wait=*/true, index});
  }
  std::ranges::sort(events);
  std::vector<double> ends(steps * transfers.size());
  double free_from = 0;
  double waited = 0;
  double waited_in_step = 0;
  for (const Event& event : events) {
    if (!event.is_wait) {
      free_from = std::max(free_from, event.time + waited) + transfers[event.index % transfers.size()].seconds;
      ends[event.index] = free_from;
      continue;
    }
    const double wait = std::max(ends[event.index] - event.time - waited, 0.0);
    waited += wait;
    if (event.index / transfers.size() == steps - 2) waited_in_step += wait;
  }
  double sending = 0;
  for (const TimedTransfer& each : transfers) sending += each.seconds;
  return std::max(waited_in_step, sending - busy);
}

double non_overlapped_seconds(const Measurement& run, std::int64_t nodes, const LinkModel& link) {
  const double busy = run.mean().local_work();
  std::vector<TimedTransfer> timed;
  for (Transfer transfer : transfers_of(run)) {
    const bool stays_in_node = transfer.nodes == 1 && run.nodes > 1;
    if (transfer.nodes == run.nodes) {
      transfer.ranks = transfer.ranks * nodes / run.nodes;
      transfer.nodes = nodes;
    }
    timed.push_back(
        {busy * transfer.submitted, transfer.needed < 0 ? -1 : busy * transfer.needed,
         stays_in_node ? 0 : transfer_seconds(transfer, link, std::ssize(run.ranks) / run.nodes, has_nccl(run))});
  }
  return non_overlapped_seconds(timed, busy);
}

std::vector<Transfer> transfers_of(const Measurement& run) {
  if (!run.transfers.empty() || run.buckets.empty()) return run.transfers;
  const double busy = std::max(run.mean().local_work(), 1e-9);
  constexpr double backward_end = 0.999;
  std::vector<Transfer> transfers;
  std::vector<BucketProfile> buckets = run.buckets;
  buckets.push_back({256, 0});  // The loss.
  transfers.reserve(buckets.size());
  for (const BucketProfile& bucket : buckets) {
    transfers.push_back({"all-reduce", bucket.bytes, std::ssize(run.ranks), run.nodes,
                         std::max(backward_end - bucket.lead / busy, 0.0), backward_end});
  }
  return transfers;
}

double bus_bytes_per_s(const AllReduceTiming& timing, std::int64_t ranks) {
  return static_cast<double>(timing.bytes) / timing.seconds * 2 * static_cast<double>(ranks - 1) /
         static_cast<double>(ranks);
}

}  // namespace ringfuse::launch
