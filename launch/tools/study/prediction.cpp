#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <set>

#include <fmt/format.h>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t max_predicted_ranks = 4096;

/// Of Ethernet's 1,514 bytes, TCP's payload is 1,448. InfiniBand's share is a little higher.
constexpr double payload_share = 1448.0 / 1514;
constexpr double assumed_latency = 20e-6;

/// An all-reduce takes `hops` latencies, and each link carries the message `passes` times.
struct AllReduceCost {
  double hops = 0;
  double passes = 0;
};

AllReduceCost all_reduce_cost(const JobShape& shape, double bytes) {
  const std::int64_t positions = shape.uses_nccl || shape.nodes == 1 ? shape.ranks : shape.nodes;
  const auto count = static_cast<double>(positions);
  if (shape.uses_nccl ||
      comm::ring_or_doubling(static_cast<int>(positions), static_cast<std::int64_t>(bytes)) == comm::Algorithm::ring)
    return {2 * (count - 1), 2 * (count - 1) / count};
  const auto exchanges = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(positions - 1)));
  return {exchanges, exchanges};
}

JobShape shape_of(const Measurement& run) {
  return {std::ssize(run.ranks), run.nodes, run.transport.starts_with("NCCL")};
}

/// The latency comes from the fastest all-reduce, and the bandwidth from the largest.
std::optional<LinkModel> fit_link(const Measurement& run) {
  if (run.all_reduce.empty() || run.ranks.size() < 2) return std::nullopt;
  const AllReduceTiming small = std::ranges::min(run.all_reduce, {}, &AllReduceTiming::seconds);
  const AllReduceTiming& large = run.all_reduce.back();
  const double latency = small.seconds / all_reduce_cost(shape_of(run), static_cast<double>(small.bytes)).hops;
  const AllReduceCost cost = all_reduce_cost(shape_of(run), static_cast<double>(large.bytes));
  const double streaming = std::max(large.seconds - cost.hops * latency, large.seconds / 2);
  return LinkModel{latency, cost.passes * static_cast<double>(large.bytes) / streaming};
}

/// The wait for a consistently slow rank stays the same. The rest is random, and grows as the maximum over the ranks.
double predicted_waiting(const Measurement& run, std::int64_t ranks) {
  const StepBreakdown mean = run.mean();
  if (run.ranks.size() < 2 || ranks < 2) return 0;
  double steady = 0;
  for (const RankProfile& rank : run.ranks) steady = std::max(steady, rank.seconds.local_work() - mean.local_work());
  steady = std::min(steady, mean[StepPhase::waiting]);
  return steady +
         (mean[StepPhase::waiting] - steady) * expected_maximum(ranks) / expected_maximum(std::ssize(run.ranks));
}

/// `floor` is measured time that the model leaves out, such as packing and wake-ups. A slower link overlaps it, so it
/// is a lower bound and is not added.
double predicted_step(const Measurement& run, const JobShape& shape, const LinkModel& link, double floor) {
  return run.mean().local_work() + std::max(non_overlapped_seconds(shape, link, run.buckets), floor) +
         predicted_waiting(run, shape.ranks);
}

std::string describe_network(const NetworkSpec& network) {
  const std::string latency = network.latency > 0 ? fmt::format(", {:g} us per hop", 1e6 * network.latency) : "";
  return (network.bits_per_s > 0 ? format_bandwidth(network.bits_per_s / 8) : "the measured links") + latency;
}

Prediction predict_from(const Measurement& run, const Measurement& baseline, const NetworkSpec& network) {
  const std::optional<LinkModel> fitted = fit_link(run);
  const JobShape measured = shape_of(run);
  Prediction prediction{describe_network(network), network, measured.ranks,
                        fitted.value_or(LinkModel{assumed_latency})};
  if (network.bits_per_s > 0) prediction.link.bytes_per_s = payload_share * network.bits_per_s / 8;
  if (network.latency > 0) prediction.link.latency = network.latency;
  if (run.nodes == 1 && network.bits_per_s == 0) {
    prediction.caveats.emplace_back(
        "The measured links are within one node, so their prediction is an upper bound. Pass --network for a real "
        "network.");
  } else if (run.nodes == 1 && network.latency == 0) {
    prediction.link.latency = std::max(prediction.link.latency, assumed_latency);
    prediction.caveats.push_back(
        fmt::format("No network was measured, so a latency of {:.3g} us per hop is assumed; --latency-us sets it.",
                    1e6 * prediction.link.latency));
  }

  const double non_overlapped = run.mean()[StepPhase::communication];
  const bool is_faster =
      fitted && run.nodes > 1 &&
      (prediction.link.bytes_per_s > fitted->bytes_per_s || prediction.link.latency < fitted->latency);
  const double floor = is_faster
                           ? std::max(0.0, non_overlapped - non_overlapped_seconds(measured, *fitted, run.buckets))
                           : non_overlapped;
  const std::int64_t per_node = std::max<std::int64_t>(measured.ranks / measured.nodes, 1);
  std::set<std::int64_t> node_counts{std::max<std::int64_t>(measured.nodes, 2)};
  for (std::int64_t nodes = 2; nodes * per_node <= max_predicted_ranks; nodes *= 2) node_counts.insert(nodes);
  const double ideal = baseline.step_seconds() * (run.samples_per_step() / static_cast<double>(measured.ranks)) /
                       (baseline.samples_per_step() / static_cast<double>(baseline.ranks.size()));
  for (const std::int64_t nodes : node_counts) {
    const JobShape shape{nodes * per_node, nodes, measured.uses_nccl || (measured.ranks == 1 && run.device == "cuda")};
    const double step = predicted_step(run, shape, prediction.link, nodes >= measured.nodes ? floor : 0);
    prediction.points.push_back({shape.ranks, step, ideal / step});
  }
  const auto falls = [](const PredictedPoint& one, const PredictedPoint& next) {
    return next.step_seconds < 0.97 * one.step_seconds;
  };
  if (std::ranges::adjacent_find(prediction.points, falls) != prediction.points.end())
    prediction.caveats.emplace_back(
        "Efficiency rises again at the sizes where the all-reduce switches from the ring to recursive doubling.");
  return prediction;
}

}  // namespace

double all_reduce_seconds(const JobShape& shape, const LinkModel& link, double bytes) {
  const AllReduceCost cost = all_reduce_cost(shape, bytes);
  return cost.hops * link.latency + cost.passes * bytes / link.bytes_per_s;
}

double non_overlapped_seconds(const JobShape& shape, const LinkModel& link, const std::vector<BucketProfile>& buckets) {
  double free_from = -HUGE_VAL;  // Backward ends at 0.
  for (const BucketProfile& bucket : buckets)
    free_from = std::max(free_from, -bucket.lead) + all_reduce_seconds(shape, link, static_cast<double>(bucket.bytes));
  return std::max(free_from, 0.0) + all_reduce_seconds(shape, link, 256);
}

double modelled_non_overlapped_seconds(const Measurement& run) {
  const std::optional<LinkModel> link = fit_link(run);
  return link ? non_overlapped_seconds(shape_of(run), *link, run.buckets) : 0;
}

double expected_maximum(std::int64_t count) {
  // The mean of a variable is the area above its distribution function, less that below it on the negative side.
  constexpr int slices = 1600;
  constexpr double reach = 8;
  double area = 0;
  for (int slice = 0; slice < slices; ++slice) {
    const double x = reach * (2 * (slice + 0.5) / slices - 1);
    area += 1 - std::pow(std::erfc(-x / std::numbers::sqrt2) / 2, static_cast<double>(count));
  }
  return area * 2 * reach / slices - reach;
}

std::vector<Prediction> predict_weak_scaling(const Series& series, const std::vector<NetworkSpec>& networks) {
  std::vector<Prediction> predictions;
  const ResultRow* basis = series.largest();
  if (basis != nullptr && basis->is_oversubscribed()) basis = series.baseline();
  if (series.scaling != "weak" || basis == nullptr || basis->is_oversubscribed()) return predictions;
  const Measurement& run = *basis->median_run;
  const bool has_link = fit_link(run).has_value();
  if (has_link) predictions.push_back(predict_from(run, *series.baseline()->median_run, {}));
  for (const NetworkSpec& network : networks) {
    if (has_link || network.bits_per_s > 0)
      predictions.push_back(predict_from(run, *series.baseline()->median_run, network));
  }
  return predictions;
}

double bus_bytes_per_s(const AllReduceTiming& timing, std::int64_t ranks) {
  return static_cast<double>(timing.bytes) / timing.seconds * 2 * static_cast<double>(ranks - 1) /
         static_cast<double>(ranks);
}

}  // namespace ringfuse::launch
