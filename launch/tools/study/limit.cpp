#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/tools/study/limit.hpp>
#include <ringfuse/launch/tools/study/projection.hpp>

namespace ringfuse::launch {
namespace {

constexpr double least_slowness = 1.12;

using RankFigure = double (*)(const RankProfile&);

double passes_of(const RankProfile& rank) { return rank.seconds.passes(); }
double input_of(const RankProfile& rank) { return rank.starvation(); }
double hidden_input_of(const RankProfile& rank) { return rank.starvation() - rank.seconds[StepPhase::input]; }
double saving_of(const RankProfile& rank) { return rank.seconds[StepPhase::checkpoint]; }

std::size_t worst_rank(const Measurement& run, RankFigure figure) {
  return std::ranges::max_element(run.ranks, {}, figure) - run.ranks.begin();
}

/// Of two, the lower.
double median_over_ranks(const Measurement& run, RankFigure figure) {
  std::vector<double> values(run.ranks.size());
  std::ranges::transform(run.ranks, values.begin(), figure);
  const auto median = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), median, values.end());
  return *median;
}

Limit input_limit(const Measurement& run) {
  const std::size_t rank = worst_rank(run, input_of);
  const RankProfile& worst = run.ranks[rank];
  const bool is_alone = input_of(worst) > 4 * median_over_ranks(run, input_of);
  const double share = input_of(worst) / run.step_seconds();
  const char* hiding = hidden_input_of(worst) < least_blamed_share * run.step_seconds()
                           ? ""
                           : "; the workers hardly rest, so time in the exchange counts as such a wait";
  return {"input", is_alone ? worst.host : "", share,
          fmt::format("the input: {} for data {:.0f}% of the time{}",
                      is_alone ? fmt::format("rank {} on {} waits", rank, worst.host) : "the ranks wait", 100 * share,
                      hiding),
          "Give each rank more cores and --workers, copy the data to the nodes' own disks, or store smaller images. "
          "ringfuse bench input measures the input alone."};
}

Limit rank_limit(const Measurement& run, std::span<const Measurement> repeats) {
  const std::size_t rank = worst_rank(run, passes_of);
  const RankProfile& worst = run.ranks[rank];
  const auto is_slow_in = [&](const Measurement& repeat) {
    // Under a scheduler, a host may have another place in each run.
    const std::size_t slowest = worst_rank(repeat, passes_of);
    return repeat.ranks[slowest].host == worst.host && slowness_of(repeat, slowest) >= least_slowness;
  };
  if (!std::ranges::all_of(repeats, is_slow_in)) return {};
  const double share = (passes_of(worst) - median_over_ranks(run, passes_of)) / run.step_seconds();
  const double samples = median_over_ranks(run, [](const RankProfile& each) { return each.samples; });
  if (slowness_of(run, rank) * samples < least_slowness * worst.samples) {
    return {"uneven batch", "", share,
            fmt::format("an uneven batch: the others wait {:.0f}% of the time for the ranks that have a sample more",
                        100 * share),
            "Choose a global batch that the rank count divides."};
  }
  return {"slow rank", worst.host, share,
          fmt::format("a slow rank: rank {} on {} computes {:.1f} times as long as the others, which wait {:.0f}% of "
                      "the time for it",
                      rank, worst.host, slowness_of(run, rank), 100 * share),
          fmt::format(
              "Look for another process, fewer cores or a hot device on {}, or leave that host out. ringfuse doctor "
              "checks each rank.",
              worst.host)};
}

Limit communication_limit(const Measurement& run) {
  const double exposed = run.mean()[StepPhase::communication];
  const double hidden = hidden_input_of(run.ranks[worst_rank(run, hidden_input_of)]);
  const double share =
      std::max(exposed - hidden, std::min(exposed, exposed_seconds_when_idle(run))) / run.step_seconds();
  double bytes = 0;
  for (const BucketProfile& bucket : run.buckets) bytes += static_cast<double>(bucket.bytes);
  return {
      "communication", "", share,
      fmt::format("{}: averaging {:.3g} MB of gradients takes {:.0f}% of the step beyond what backward hides",
                  run.nodes > 1 ? "the network" : "the exchange within the node", bytes / 1e6, 100 * share),
      fmt::format("Give each rank a larger batch{}, or try other values of --fusion-mib.{}",
                  run.wire == "fp32" ? ", halve the traffic with --wire fp16" : "",
                  run.nodes > 1 ? " ringfuse doctor shows whether one link is slow, or the fast network unused." : "")};
}

/// `explained` is the share of the step that is laid to one rank already.
Limit jitter_limit(const Measurement& run, double explained) {
  const double share = run.mean()[StepPhase::waiting] / run.step_seconds() - explained;
  return {
      "jitter", "", share,
      fmt::format("jitter: no one rank is slow, but each step waits for its slowest, {:.0f}% of the time", 100 * share),
      "Keep other jobs off the nodes, bind each rank to cores of its own, or take larger steps."};
}

Limit computation_limit(double share) {
  return {
      "computation", "", share,
      fmt::format("the computation: the passes take longer for each sample, which costs {:.0f}% of the step",
                  100 * share),
      "Smaller batches use a device less well, and the ranks of a node share its memory bandwidth and, on CPUs, the "
      "cores that send. Give each rank a larger batch, or put fewer on a node."};
}

Limit optimizer_limit(double share) {
  return {"optimizer", "", share,
          fmt::format(
              "the optimizer: every rank updates all weights however small its batch, which costs {:.0f}% of the step",
              100 * share),
          "Let the global batch grow with the ranks."};
}

Limit checkpoint_limit(const Measurement& run) {
  const double share = saving_of(run.ranks[worst_rank(run, saving_of)]) / run.step_seconds();
  return {"checkpoint", "", share, fmt::format("checkpoints: the job waits {:.0f}% of the time for them", 100 * share),
          "Save less often, or to a faster disk."};
}

}  // namespace

double slowness_of(const Measurement& run, std::size_t rank) {
  return passes_of(run.ranks[rank]) / std::max(median_over_ranks(run, passes_of), 1e-9);
}

Limit find_limit(const Measurement& typical, std::span<const Measurement> repeats, const StepBreakdown& lost) {
  if (typical.is_oversubscribed) {
    return {"oversubscription", "", lost.sum(),
            "oversubscription: the ranks share cores or GPUs, so this says little about the job",
            "Measure with at most one rank for each GPU, or one thread for each core."};
  }
  const Limit input = input_limit(typical);
  const Limit rank = rank_limit(typical, repeats);
  const Limit saving = checkpoint_limit(typical);
  const double step = typical.step_seconds();
  // The mean of the passes has a slow rank's excess in it.
  const double excess = (typical.mean().passes() - median_over_ranks(typical, passes_of)) / step;
  const std::array candidates{input,
                              rank,
                              saving,
                              communication_limit(typical),
                              jitter_limit(typical, input.share + rank.share + saving.share),
                              computation_limit(lost.passes() - std::max(excess, 0.0)),
                              optimizer_limit(lost[StepPhase::optimizer])};
  const Limit& largest = *std::ranges::max_element(candidates, {}, &Limit::share);
  return largest.share >= least_blamed_share ? largest : Limit();
}

}  // namespace ringfuse::launch
