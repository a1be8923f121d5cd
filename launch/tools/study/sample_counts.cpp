#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/study/sample_counts.hpp>

namespace ringfuse::launch {
namespace {

/// Where no batch was seen, that of a rank counts as one sample.
double counted_in(const Measurement& run) {
  return run.counted_samples > 0 ? run.counted_samples : static_cast<double>(run.ranks.size());
}

void set_samples(Study& study, const auto& samples_of) {
  for (Point& point : study.points) {
    for (Measurement& run : point.runs) {
      const double factor = samples_of(point, run) / run.samples_per_step();
      if (std::abs(factor - 1) < 1e-9) continue;
      for (RankProfile& rank : run.ranks) rank.samples *= factor;
    }
  }
}

/// The values of a measure over all runs.
std::vector<double> over_runs(const Study& study, const auto& measure) {
  std::vector<double> values;
  for (const Point& point : study.points) {
    for (const Measurement& run : point.runs) values.push_back(measure(static_cast<double>(point.global_batch), run));
  }
  return values;
}

bool is_steady(const std::vector<double>& values) { return std::ranges::max(values) < 1.25 * std::ranges::min(values); }

void settle_given_batches(Study& study) {
  const auto ratios =
      over_runs(study, [](double given, const Measurement& run) { return run.counted_samples / given; });
  // The count may be off too, as where ranks share their samples. Then the FLOPs follow the batch that was given.
  study.has_other_batches =
      std::ranges::min(ratios) > 0 && !is_steady(ratios) &&
      !is_steady(over_runs(study, [](double given, const Measurement& run) { return run.flops_per_step / given; }));
  if (study.has_other_batches) {
    set_samples(study, [](const Point& /*point*/, const Measurement& run) { return run.counted_samples; });
    study.sample_note = "A step has the samples that the ranks were seen to take";
    return;
  }
  // With gradient accumulation, a step takes the batch several times, and as often at every size.
  const double passes = std::round(std::ranges::max(ratios));
  const bool accumulates = passes > 1 && std::ranges::min(ratios) > passes * 0.9;
  set_samples(study, [&](const Point& point, const Measurement& /*run*/) {
    return static_cast<double>(point.global_batch) * (accumulates ? passes : 1);
  });
  study.sample_note = accumulates
                          ? fmt::format("A step was seen to take {} of the batches that the command was given", passes)
                          : "A step takes the batch that the command was given";
}

/// Whether the ranks exchange activations, as tensor and pipeline parallelism do.
bool exchanges_activations(const Measurement& run) {
  return std::ranges::any_of(run.transfers, [](const Transfer& each) {
    const bool is_in_forward = each.is_in_forward && each.bytes >= 1024;
    return io::is_among(each.collective, {"send", "receive"}) ||
           (is_in_forward && io::is_among(each.collective, {"all-reduce", "reduce-scatter", "all-to-all"}));
  });
}

void settle_own_batches(Study& study, const Measurement& smallest) {
  const Measurement* largest = &smallest;
  for (const Point& point : study.points) {
    if (!point.runs.empty() && point.ranks > largest->job_size()) largest = point.runs.data();
  }
  // Growth is on a scale from 0, for a quantity that stays the same, to 1, for one that grows as the ranks do.
  const double ranks = static_cast<double>(largest->ranks.size()) / static_cast<double>(smallest.ranks.size());
  const auto growth = [&](double from, double to) { return ranks > 1 ? std::log(to / from) / std::log(ranks) : 1; };
  const double samples = growth(counted_in(smallest), counted_in(*largest));
  const bool has_flops = smallest.flops_per_step > 0 && largest->flops_per_step > 0;
  const double flops = has_flops ? growth(smallest.flops_per_step, largest->flops_per_step) : samples;
  const bool is_seen = smallest.counted_samples > 0;
  const bool may_share_samples = !is_seen || exchanges_activations(*largest);

  if (samples > 0.75 && flops < 0.35 && may_share_samples) {
    study.scalings = {"strong"};
    set_samples(study, [&](const Point& /*point*/, const Measurement& /*run*/) { return counted_in(smallest); });
    study.sample_note =
        "The FLOPs of a step stay the same as the ranks grow, so a step has the samples of the smallest size";
  } else if (samples > 0.75 && flops <= 0.75 && may_share_samples) {
    study.scalings = {"mixed"};
    set_samples(study, [&](const Point& /*point*/, const Measurement& run) {
      return run.flops_per_step > 0 ? counted_in(smallest) * run.flops_per_step / smallest.flops_per_step
                                    : counted_in(run);
    });
    study.sample_note =
        "Groups of ranks share their samples, so a step's samples follow its FLOPs from the smallest size on";
  } else {
    study.scalings = {samples > 0.75 ? "weak" : std::abs(samples) < 0.25 ? "strong" : "mixed"};
    set_samples(study, [](const Point& /*point*/, const Measurement& run) { return counted_in(run); });
    study.sample_note = "A step has the samples that the ranks were seen to take";
  }
  if (!is_seen) study.sample_note = "No batch was seen, so one rank's batch at the smallest size counts as one sample";
}

}  // namespace

void settle_sample_counts(Study& study) {
  const Measurement* smallest = study.any_run();
  if (study.command.empty() || smallest == nullptr) return;
  study.sets_batch() ? settle_given_batches(study) : settle_own_batches(study, *smallest);
}

}  // namespace ringfuse::launch
