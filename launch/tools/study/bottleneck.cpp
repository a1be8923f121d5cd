#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/bottleneck.hpp>
#include <ringfuse/launch/tools/study/link_model.hpp>

namespace ringfuse::launch {
namespace {

constexpr double min_bottleneck_share = 0.1;
constexpr double min_contention_share = 0.2;       ///< It compares two runs, and so has the noise of both.
constexpr double min_slowness = 1.12;              ///< From this `slowness_of`, a rank counts as slow.
constexpr double slow_link_bytes_per_s = 3e9 / 8;  ///< Above a management network, and below any interconnect.

using RankMetric = double (*)(const RankProfile&);

double compute_time_of(const RankProfile& rank) {
  return rank.seconds.forward_backward() + rank.seconds[StepPhase::optimizer] + rank.seconds[StepPhase::other];
}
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

/// A rank's time for its own computation, over the median rank's.
double slowness_of(const Measurement& run, std::size_t rank) {
  return compute_time_of(run.ranks[rank]) / std::max(median_over_ranks(run, compute_time_of), 1e-9);
}

Bottleneck shared_core_bottleneck(const Measurement& run, std::size_t rank) {
  const RankProfile& worst = run.ranks[rank];
  return {
      "shared cores", worst.host, worst.cores.wait,
      fmt::format("shared cores: other programs kept {:.1f} of the cores of rank {} on {} busy, and it waited for a "
                  "core for {:.0f}% of the time. So these figures say little about how the job scales",
                  worst.cores.other_load, rank, worst.host, 100 * worst.cores.wait),
      "Measure again in a new --out, on idle nodes (sbatch --exclusive)."};
}

Bottleneck input_bottleneck(const Measurement& run, bool is_command) {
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
          is_command
              ? "Without a DataLoader, all time before the model's call counts as input. Prepare batches in the "
                "background, as a DataLoader with more num_workers does, give each rank more "
                "cores, or copy the data to node-local disks."
              : "Raise --workers and give each rank more cores, copy the data to node-local disks, or store smaller "
                "images. "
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
          fmt::format("a slow rank: rank {} on {} takes {:.1f}x as long as the median rank for its computation, "
                      "which costs {:.0f}% of the step time",
                      rank, worst.host, slowness_of(run, rank), 100 * share),
          fmt::format("Check {} for another process, fewer cores or thermal throttling, or exclude it (sbatch "
                      "--exclude). Run ringfuse doctor to check each rank.",
                      worst.host)};
}

Bottleneck communication_bottleneck(const Measurement& run, bool is_command) {
  const std::optional<LinkModel> link = fit_link(run);
  const double non_overlapped = run.mean()[StepPhase::communication];
  const double hidden = hidden_input_wait_of(run.ranks[worst_rank(run, hidden_input_wait_of)]);
  const double modelled = link ? non_overlapped_seconds(run, run.nodes, *link) : 0;
  const double share = std::max(non_overlapped - hidden, std::min(non_overlapped, modelled)) / run.step_seconds();
  double bytes = 0;
  for (const Transfer& transfer : transfers_of(run)) bytes += static_cast<double>(transfer.bytes);
  const bool is_network = run.nodes > 1;
  const std::string tuning = is_command ? "Raise the batch, or send gradients in 16 bits."
                                        : fmt::format("Raise --batch-size or --global-batch{}, or tune --fusion-mib.",
                                                      run.wire == "fp32" ? ", halve the traffic with --wire fp16" : "");
  return {
      "communication", "", share,
      fmt::format(
          "{}: non-overlapped communication takes {:.0f}% of the step time, for {} MB per step{}",
          is_network ? "the network" : "communication within the node", 100 * share, format_number(bytes / 1e6),
          is_network && link ? fmt::format(" over links that carry {}", format_bandwidth(link->bytes_per_s)) : ""),
      tuning + (is_network ? " Run ringfuse doctor to check for a slow link, and that the high-speed network is in use."
                           : "")};
}

/// Communication and the update both cost the same for any batch. On a sound network the batch is to blame if a larger
/// one scales, or if even the update, which is one pass over the weights, rivals forward and backward.
bool is_batch_behind_communication(const Measurement& run, const ScalingEvidence& evidence) {
  const std::optional<LinkModel> link = fit_link(run);
  if (run.nodes > 1 && (!link || link->bytes_per_s < slow_link_bytes_per_s)) return false;
  const StepBreakdown mean = run.mean();
  const bool larger_batch_hides_it = evidence.weak != nullptr && evidence.batch_ratio < 0.9 &&
                                     evidence.weak->median_run->mean()[StepPhase::communication] <
                                         min_bottleneck_share * evidence.weak->median_run->step_seconds();
  return larger_batch_hides_it || mean[StepPhase::optimizer] >= 0.1 * mean.forward_backward();
}

/// `explained` is the share of the step that other causes already account for.
Bottleneck jitter_bottleneck(const Measurement& run, double explained) {
  const double share = run.mean()[StepPhase::waiting] / run.step_seconds() - explained;
  return {"jitter", "", share,
          fmt::format("jitter: no rank is consistently slow, but waiting for the slowest rank of each step takes "
                      "{:.0f}% of the step time",
                      100 * share),
          "Keep other jobs off the nodes (sbatch --exclusive), bind each rank to its own cores, or raise the batch."};
}

Bottleneck computation_bottleneck(double share) {
  return {"computation", "", share,
          fmt::format("computation: forward and backward take longer per sample than at the baseline, which costs "
                      "{:.0f}% of the step time",
                      100 * share),
          "The ranks of a node share its memory bandwidth and its power, and starting the communication takes "
          "processor time. Lower --ranks-per-node, give each rank a spare core, or raise the batch."};
}

Bottleneck small_batch_bottleneck(const Measurement& run, double share, bool is_command) {
  return {"small batch", "", share,
          fmt::format("too small a batch: at {} per rank, the work that does not shrink with the batch, such as "
                      "the update and communication, costs {:.0f}% of the step time",
                      format_rate(run.samples_per_step() / static_cast<double>(run.ranks.size())), 100 * share),
          is_command ? "Raise the batch, or use fewer ranks."
                     : "Raise --batch-size or --global-batch, or use fewer ranks."};
}

Bottleneck checkpoint_bottleneck(const Measurement& run) {
  const double share = checkpoint_time_of(run.ranks[worst_rank(run, checkpoint_time_of)]) / run.step_seconds();
  return {"checkpoint", "", share,
          fmt::format("checkpointing: saves block training for {:.0f}% of the step time", 100 * share),
          "Raise --checkpoint-every or --checkpoint-minutes, or put --out on a faster disk."};
}

}  // namespace

std::string Bottleneck::describe() const {
  return kind != "none" ? fmt::format("The bottleneck is {}.", cause) : "There is no clear bottleneck.";
}

Bottleneck find_bottleneck(const Measurement& median_run, std::span<const Measurement> repeats,
                           const ScalingEvidence& evidence) {
  const StepBreakdown& lost = evidence.lost;
  if (median_run.is_oversubscribed) {
    return {"oversubscription", "", lost.sum(),
            "oversubscription: ranks share cores or GPUs, so these figures say little about how the job scales",
            "Lower --ranks, --ranks-per-node or --threads, to at most one rank per GPU or one thread per core."};
  }
  // It slows every phase, so it would pass for any of the causes below.
  if (const std::optional<std::size_t> rank = find_shared_core(median_run))
    return shared_core_bottleneck(median_run, *rank);

  const Bottleneck input = input_bottleneck(median_run, evidence.is_command);
  const Bottleneck rank = slow_rank_bottleneck(median_run, repeats);
  const Bottleneck checkpoint = checkpoint_bottleneck(median_run);
  const Bottleneck communication = communication_bottleneck(median_run, evidence.is_command);
  // A slow rank raises the mean of forward and backward, which must not count as computation too.
  const RankMetric passes_of = [](const RankProfile& each) { return each.seconds.forward_backward(); };
  const double excess =
      (median_run.mean().forward_backward() - median_over_ranks(median_run, passes_of)) / median_run.step_seconds();
  const double slowdown = std::max(lost.forward_backward() - std::max(excess, 0.0), 0.0);
  // Only a batch that has shrunk can explain a slowdown, and only as far as weak scaling does not show it too.
  const bool has_shrunk = evidence.batch_ratio < 0.9;
  const double contention = !has_shrunk ? slowdown
                            : evidence.weak != nullptr
                                ? std::clamp(evidence.weak->lost.forward_backward(), 0.0, slowdown)
                                : 0;
  const bool blames_batch = is_batch_behind_communication(median_run, evidence);
  const double small_batch = slowdown - contention + (blames_batch ? communication.share : 0) +
                             (has_shrunk ? std::max(lost[StepPhase::optimizer] + lost[StepPhase::other], 0.0) : 0);
  const std::array candidates{input,
                              rank,
                              checkpoint,
                              blames_batch ? Bottleneck() : communication,
                              jitter_bottleneck(median_run, input.share + rank.share + checkpoint.share),
                              contention >= min_contention_share ? computation_bottleneck(contention) : Bottleneck(),
                              small_batch_bottleneck(median_run, small_batch, evidence.is_command)};
  const Bottleneck& largest = *std::ranges::max_element(candidates, {}, &Bottleneck::share);
  return largest.share >= min_bottleneck_share ? largest : Bottleneck();
}

}  // namespace ringfuse::launch
