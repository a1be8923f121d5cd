#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/tools/study/bottleneck.hpp>
#include <ringfuse/launch/tools/study/prediction.hpp>

namespace ringfuse::launch {
namespace {

constexpr double min_bottleneck_share = 0.1;
constexpr double min_slowness = 1.12;  ///< From this `slowness_of`, a rank counts as slow.

using RankMetric = double (*)(const RankProfile&);

double compute_time_of(const RankProfile& rank) { return rank.seconds.forward_backward(); }
double input_wait_of(const RankProfile& rank) { return rank.total_input_wait(); }
double hidden_input_wait_of(const RankProfile& rank) {
  return rank.total_input_wait() - rank.seconds[StepPhase::input];
}
double checkpoint_time_of(const RankProfile& rank) { return rank.seconds[StepPhase::checkpoint]; }

std::size_t worst_rank(const Measurement& run, RankMetric metric) {
  return std::ranges::max_element(run.ranks, {}, metric) - run.ranks.begin();
}

/// Of an even count, the lower of the two middle values.
double median_over_ranks(const Measurement& run, RankMetric metric) {
  std::vector<double> values(run.ranks.size());
  std::ranges::transform(run.ranks, values.begin(), metric);
  const auto median = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), median, values.end());
  return *median;
}

/// A rank's time in forward and backward, over the median rank's.
double slowness_of(const Measurement& run, std::size_t rank) {
  return compute_time_of(run.ranks[rank]) / std::max(median_over_ranks(run, compute_time_of), 1e-9);
}

Bottleneck input_bottleneck(const Measurement& run) {
  const std::size_t rank = worst_rank(run, input_wait_of);
  const RankProfile& worst = run.ranks[rank];
  const bool is_one_rank = input_wait_of(worst) > 4 * median_over_ranks(run, input_wait_of);
  const double share = input_wait_of(worst) / run.step_seconds();
  const char* hidden_wait_note =
      hidden_input_wait_of(worst) < min_bottleneck_share * run.step_seconds()
          ? ""
          : " (the data workers are saturated, so part of this wait shows up as communication)";
  return {"input", is_one_rank ? worst.host : "", share,
          fmt::format("data loading: {} for input for {:.0f}% of the step time{}",
                      is_one_rank ? fmt::format("rank {} on {} waits", rank, worst.host) : "the ranks wait",
                      100 * share, hidden_wait_note),
          "Raise --workers and give each rank more cores, copy the data to node-local disks, or store smaller images. "
          "Run ringfuse bench input to time the data loader alone."};
}

Bottleneck slow_rank_bottleneck(const Measurement& run, std::span<const Measurement> repeats) {
  const std::size_t rank = worst_rank(run, compute_time_of);
  const RankProfile& worst = run.ranks[rank];
  const auto is_slow_in = [&](const Measurement& repeat) {
    // Under a scheduler, a host may get a different rank in each run.
    const std::size_t slowest = worst_rank(repeat, compute_time_of);
    return repeat.ranks[slowest].host == worst.host && slowness_of(repeat, slowest) >= min_slowness;
  };
  if (!std::ranges::all_of(repeats, is_slow_in)) return {};
  const double share = (compute_time_of(worst) - median_over_ranks(run, compute_time_of)) / run.step_seconds();
  const double samples = median_over_ranks(run, [](const RankProfile& each) { return each.samples; });
  if (slowness_of(run, rank) * samples < min_slowness * worst.samples) {
    return {"uneven batch", "", share,
            fmt::format("an uneven batch: some ranks have one more sample, and the others wait for them for {:.0f}% of "
                        "the step time",
                        100 * share),
            "Set --global-batch to a multiple of the rank count."};
  }
  return {"slow rank", worst.host, share,
          fmt::format("a slow rank: rank {} on {} takes {:.1f}x as long as the median rank for forward and backward, "
                      "which costs {:.0f}% of the step time",
                      rank, worst.host, slowness_of(run, rank), 100 * share),
          fmt::format("Check {} for another process, fewer cores or thermal throttling, or exclude it (sbatch "
                      "--exclude). Run ringfuse doctor to check each rank.",
                      worst.host)};
}

Bottleneck communication_bottleneck(const Measurement& run) {
  const double non_overlapped = run.mean()[StepPhase::communication];
  const double hidden = hidden_input_wait_of(run.ranks[worst_rank(run, hidden_input_wait_of)]);
  const double share =
      std::max(non_overlapped - hidden, std::min(non_overlapped, modelled_non_overlapped_seconds(run))) /
      run.step_seconds();
  double bytes = 0;
  for (const BucketProfile& bucket : run.buckets) bytes += static_cast<double>(bucket.bytes);
  return {"communication", "", share,
          fmt::format(
              "{}: non-overlapped communication takes {:.0f}% of the step time, for {:.3g} MB of gradients per step",
              run.nodes > 1 ? "the network" : "the intra-node all-reduce", 100 * share, bytes / 1e6),
          fmt::format("Raise --batch-size or --global-batch{}, or tune --fusion-mib.{}",
                      run.wire == "fp32" ? ", halve the traffic with --wire fp16" : "",
                      run.nodes > 1
                          ? " Run ringfuse doctor to check for a slow link, and that the high-speed network is in use."
                          : "")};
}

/// `explained` is the share of the step that other causes already account for.
Bottleneck jitter_bottleneck(const Measurement& run, double explained) {
  const double share = run.mean()[StepPhase::waiting] / run.step_seconds() - explained;
  return {"jitter", "", share,
          fmt::format("jitter: no rank is consistently slow, but waiting for the slowest rank of each step takes "
                      "{:.0f}% of the step time",
                      100 * share),
          "Keep other jobs off the nodes (sbatch --exclusive), bind each rank to its own cores, or raise --batch-size "
          "or --global-batch."};
}

Bottleneck computation_bottleneck(double share) {
  return {"computation", "", share,
          fmt::format("computation: forward and backward take longer per sample than at the baseline, which costs "
                      "{:.0f}% of the step time",
                      100 * share),
          "Small batches use a device less efficiently, and the ranks of a node share its memory bandwidth and, on "
          "CPUs, the cores that communicate. Raise --batch-size or --global-batch, or lower --ranks-per-node."};
}

Bottleneck optimizer_bottleneck(double share) {
  return {"optimizer", "", share,
          fmt::format("the optimizer: every rank updates all weights, however small its batch, which costs {:.0f}% of "
                      "the step time",
                      100 * share),
          "Raise --global-batch with the rank count, as weak scaling does."};
}

Bottleneck checkpoint_bottleneck(const Measurement& run) {
  const double share = checkpoint_time_of(run.ranks[worst_rank(run, checkpoint_time_of)]) / run.step_seconds();
  return {"checkpoint", "", share,
          fmt::format("checkpointing: saves block training for {:.0f}% of the step time", 100 * share),
          "Raise --checkpoint-every or --checkpoint-minutes, or put --out on a faster disk."};
}

}  // namespace

std::string Bottleneck::describe() const {
  if (kind != "none") return fmt::format("The bottleneck is {}.", cause);
  return fmt::format("There is no clear bottleneck: no single overhead takes {:.0f}% of the step time.",
                     100 * min_bottleneck_share);
}

Bottleneck find_bottleneck(const Measurement& median_run, std::span<const Measurement> repeats,
                           const StepBreakdown& lost) {
  if (median_run.is_oversubscribed) {
    return {"oversubscription", "", lost.sum(),
            "oversubscription: ranks share cores or GPUs, so these figures say little about how the job scales",
            "Lower --ranks, --ranks-per-node or --threads, to at most one rank per GPU or one thread per core."};
  }
  const Bottleneck input = input_bottleneck(median_run);
  const Bottleneck rank = slow_rank_bottleneck(median_run, repeats);
  const Bottleneck checkpoint = checkpoint_bottleneck(median_run);
  const double step = median_run.step_seconds();
  // A slow rank raises the mean of forward and backward, which must not count as computation too.
  const double excess = (median_run.mean().forward_backward() - median_over_ranks(median_run, compute_time_of)) / step;
  const std::array candidates{input,
                              rank,
                              checkpoint,
                              communication_bottleneck(median_run),
                              jitter_bottleneck(median_run, input.share + rank.share + checkpoint.share),
                              computation_bottleneck(lost.forward_backward() - std::max(excess, 0.0)),
                              optimizer_bottleneck(lost[StepPhase::optimizer])};
  const Bottleneck& largest = *std::ranges::max_element(candidates, {}, &Bottleneck::share);
  return largest.share >= min_bottleneck_share ? largest : Bottleneck();
}

}  // namespace ringfuse::launch
