#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::launch {
namespace {

constexpr int predicted_doublings = 4;

/// The band's half-width for each doubling: at least the first, and the second without a held-out point.
constexpr double least_error = 0.05;
constexpr double unchecked_error = 0.15;

/// Of Ethernet's 1,514 bytes, TCP's payload is 1,448. InfiniBand's share is a little higher.
constexpr double payload_share = 1448.0 / 1514;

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

/// A measured point on several nodes, with the links that it timed.
struct Basis {
  const ResultRow* row;
  LinkModel link;

  const Measurement& run() const { return *row->median_run; }
  std::int64_t ranks_on(std::int64_t nodes) const { return row->point->ranks * nodes / run().nodes; }

  double step_seconds(std::int64_t nodes, const LinkModel& other) const {
    const StepBreakdown mean = run().mean();
    const double before = non_overlapped_seconds(run(), run().nodes, link);
    const double after = non_overlapped_seconds(run(), nodes, other);
    // What the replay leaves out, such as packing and wake-ups, stays the same. If it is too slow, it is scaled.
    const double measured = mean[StepPhase::communication];
    const double communication =
        measured >= before ? after + measured - before : after - (before - measured) * std::min(after / before, 1.0);
    // A sharded job divides the update among its ranks.
    const bool is_sharded = std::ranges::count(run().transfers, "reduce-scatter", &Transfer::collective) > 0;
    const double saved = is_sharded ? 1 - static_cast<double>(run().nodes) / static_cast<double>(nodes) : 0;
    return mean.local_work() - saved * mean[StepPhase::optimizer] + communication +
           predicted_waiting(run(), ranks_on(nodes));
  }
};

std::string describe_network(const NetworkSpec& network) {
  const std::string latency = network.latency > 0 ? fmt::format(", {:g} us per hop", 1e6 * network.latency) : "";
  return (network.bits_per_s > 0 ? format_bandwidth(network.bits_per_s / 8) : "the measured links") + latency;
}

LinkModel link_on(const NetworkSpec& network, LinkModel measured) {
  if (network.bits_per_s > 0) measured.bytes_per_s = payload_share * network.bits_per_s / 8;
  if (network.latency > 0) measured.latency = network.latency;
  return measured;
}

/// A baseline on several nodes would run at another speed too. Returns the factor on its step time.
double baseline_change(const ResultRow& baseline, const NetworkSpec& network) {
  const Measurement& run = *baseline.median_run;
  const std::optional<LinkModel> link = fit_link(run);
  if (run.nodes == 1 || !link) return 1;
  return Basis{&baseline, *link}.step_seconds(run.nodes, link_on(network, *link)) / run.step_seconds();
}

Prediction predict_from(const Basis& basis, const ResultRow& baseline, const NetworkSpec& network, double error) {
  const Measurement& run = basis.run();
  Prediction prediction{describe_network(network), network, basis.row->point->ranks, link_on(network, basis.link)};
  const bool is_measured = network.bits_per_s == 0 && network.latency == 0;
  const double noise = log_half_width(basis.row->point->runs).value_or(0);
  for (int doublings = 0; doublings <= predicted_doublings; ++doublings) {
    const std::int64_t nodes = run.nodes << doublings;
    const double step = basis.step_seconds(nodes, prediction.link);
    const double efficiency = basis.row->efficiency * baseline_change(baseline, network) * run.step_seconds() / step;
    // Another network counts as one more doubling.
    const double width = 1 + std::hypot(noise, error * (doublings + (is_measured ? 0 : 1)));
    const double ceiling = std::max({efficiency, basis.row->efficiency, 1.0});
    prediction.points.push_back({basis.ranks_on(nodes),
                                 nodes,
                                 step,
                                 run.samples_per_step() * (1 << doublings) / step,
                                 efficiency,
                                 {efficiency / width, std::min(efficiency * width, ceiling)}});
  }
  return prediction;
}

}  // namespace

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

Forecast predict_weak_scaling(const Series& series, const std::vector<NetworkSpec>& networks) {
  Forecast forecast;
  std::optional<Basis> basis;
  for (const ResultRow& row : series.rows) {
    if (!row.is_undisturbed() || row.median_run->nodes == 1) continue;
    const Measurement& run = *row.median_run;
    if (basis && basis->ranks_on(run.nodes) == row.point->ranks) {
      forecast.checks.push_back({basis->row->point->ranks, row.point->ranks,
                                 basis->step_seconds(run.nodes, basis->link), run.step_seconds()});
    }
    if (const std::optional<LinkModel> link = fit_link(run)) basis = {&row, *link};
  }
  if (!basis) return forecast;
  double error = forecast.checks.empty() ? unchecked_error : least_error;
  for (const HeldOutCheck& check : forecast.checks) error = std::max(error, std::abs(check.error()));
  forecast.predictions.push_back(predict_from(*basis, *series.baseline(), {}, error));
  for (const NetworkSpec& network : networks)
    forecast.predictions.push_back(predict_from(*basis, *series.baseline(), network, error));
  return forecast;
}

}  // namespace ringfuse::launch
