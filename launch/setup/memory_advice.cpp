#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/setup/memory_advice.hpp>

namespace ringfuse::launch {
namespace {

/// A step's time against that with the default settings, as a rule of thumb. From stage 2 on, every micro-batch
/// communicates.
double relative_time(const MemorySettings& settings) {
  constexpr std::array of_stage{1.0, 1.01, 1.02, 1.1};
  constexpr std::array of_micro_batch{0.015, 0.015, 0.04, 0.08};
  return (settings.recomputes ? 1.3 : 1) *
         (of_stage.at(settings.zero) + of_micro_batch.at(settings.zero) * static_cast<double>(settings.accumulate - 1));
}

/// The settings with the fewest micro-batches that fit, of a power of two or one for each sample.
std::optional<MemoryAdvice> fit_by_accumulating(const MemoryEstimator& estimator, MemorySettings settings,
                                                std::int64_t memory, double time_to_beat) {
  const std::int64_t samples = estimator.batch_on(settings.ranks);
  for (; relative_time(settings) < time_to_beat; settings.accumulate = std::min(2 * settings.accumulate, samples)) {
    const MemoryEstimate sizes = estimator.estimate(settings);
    if (sizes.total() <= memory) return MemoryAdvice{settings, sizes.total()};
    if (settings.accumulate == samples || sizes.total() - sizes.activations > memory) break;
  }
  return std::nullopt;
}

std::optional<MemoryAdvice> cheapest_on(const MemoryEstimator& estimator, int ranks, std::int64_t memory) {
  std::optional<MemoryAdvice> best;
  for (const bool recomputes : {false, true}) {
    for (int zero = 0; zero <= (ranks > 1 ? 3 : 0); ++zero) {
      const double to_beat = best ? relative_time(best->settings) : INFINITY;
      if (const auto found = fit_by_accumulating(estimator, {ranks, zero, recomputes}, memory, to_beat)) best = found;
    }
  }
  return best;
}

std::string advice_for_job(const MemoryEstimator& estimator, std::int64_t needed, std::int64_t memory) {
  return fmt::format("A rank needs about {}. {}", format_memory(needed),
                     describe_advice(estimator, memory, cheapest_settings(estimator, memory)));
}

}  // namespace

std::string format_memory(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1000 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.{}f} GiB", mebibytes / 1024, mebibytes < 10240 ? 2 : 1);
}

std::string MemoryAdvice::flags() const {
  return fmt::format("--zero {}{} --accumulate {}", settings.zero, settings.recomputes ? " --recompute" : "",
                     settings.accumulate);
}

std::optional<MemoryAdvice> cheapest_settings(const MemoryEstimator& estimator, std::int64_t memory) {
  constexpr int most_ranks = 4096;
  const int ranks = estimator.settings().ranks;
  if (std::optional<MemoryAdvice> found = cheapest_on(estimator, ranks, memory)) return found;
  const auto least_on = [&](int count) {
    return estimator.estimate({count, 3, /*recomputes=*/true, estimator.batch_on(count)}).total();
  };
  if (least_on(most_ranks) > memory) return std::nullopt;
  for (int more = 2 * ranks; more <= most_ranks; more *= 2) {
    if (least_on(more) <= memory) return cheapest_on(estimator, more, memory);
  }
  return std::nullopt;
}

std::string describe_advice(const MemoryEstimator& estimator, std::int64_t memory,
                            const std::optional<MemoryAdvice>& advice) {
  if (!advice)
    return fmt::format("Nothing fits {}, on any number of ranks. Use a smaller model or smaller samples",
                       format_memory(memory));
  const std::string needs = fmt::format("{} ({})", advice->flags(), format_memory(advice->bytes));
  if (advice->settings.ranks == estimator.settings().ranks)
    return fmt::format("The cheapest settings that fit {} are {}", format_memory(memory), needs);
  return fmt::format("To fit {}, use {} ranks with the same global batch, and {}", format_memory(memory),
                     advice->settings.ranks, needs);
}

void watch_memory(Device& device, const RunConfig& config, const Workload& workload, int ranks, int local_ranks) {
  const bool is_on_gpu = device.kind() != "cpu";
  const auto estimator = std::make_shared<const MemoryEstimator>(config, workload, is_on_gpu, ranks);
  device.memory().set_advice([estimator](std::int64_t available) {
    const auto advise = [&]() -> std::string {
      try {
        const MemoryEstimate sizes = estimator->estimate(estimator->settings());
        // Whatever the figures say, these settings have not fitted.
        const std::int64_t for_tensors = std::min(available, (sizes.total() - sizes.program) / 20 * 19);
        return advice_for_job(*estimator, sizes.total(), for_tensors + sizes.program);
      } catch (const std::exception&) {
        return {};
      }
    };
    // This thread is amid a build or a pass, whose hooks and modes must not reach the dry run.
    return std::async(std::launch::async, advise).get();
  });

  // A program's own model may keep tensors from a dry run, which it cannot train with.
  if (is_on_gpu || workload.kind->is_own || config.data.trainer_samples) return;
  const MemoryEstimate sizes = estimator->estimate(estimator->settings());
  const std::int64_t limit = shared_memory_limit();
  const std::int64_t needed = (sizes.total() - sizes.checkpoint) * local_ranks;
  if (needed / 10 * 9 <= limit) return;
  throw InputError(fmt::format("out of host memory: this node has {} for {} rank{}. {}", format_memory(limit),
                               local_ranks, local_ranks == 1 ? "" : "s",
                               advice_for_job(*estimator, sizes.total(), limit / local_ranks)));
}

}  // namespace ringfuse::launch
