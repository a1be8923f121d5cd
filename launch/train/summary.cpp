#include <algorithm>
#include <cmath>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/train/summary.hpp>

namespace ringfuse::launch {
namespace {

/// Not from getrusage, whose figure starts at the size of the process that forked this one.
double peak_rss_mib() { return static_cast<double>(process_bytes("VmHWM")) / (1 << 20); }

double rounded(double value, double per_unit) { return std::round(value * per_unit) / per_unit; }

}  // namespace

void add_breakdown(JsonRecord& summary, const Measurement& measurement) {
  NamedNumbers times;
  const StepBreakdown mean = measurement.mean();
  StepBreakdown::fields(
      mean, [&](const char* name, double seconds) { times.emplace_back(name, rounded(1000 * seconds, 10000)); });
  summary.emplace_back("step_ms", measurement.steps > 0 ? JsonValue(times) : JsonValue());
  NamedNumbers sizes;
  MemoryByKind::fields(measurement.memory, [&](const char* name, std::int64_t bytes) {
    sizes.emplace_back(name, rounded(static_cast<double>(bytes) / (1 << 20), 1000));
  });
  summary.emplace_back("peak_mib", sizes);
}

double largest_peak_rss_mib(comm::World& world) { return std::ranges::max(world.all_gather(peak_rss_mib())); }

JsonRecord summarize(const Runtime& runtime, const RunConfig& config, const Datasets& data, const Outcome& outcome) {
  comm::World& world = runtime.world();
  Device& device = runtime.device();
  const double samples_per_s = std::ranges::min(world.all_gather(outcome.totals.samples_per_s));
  const double memory = largest_peak_rss_mib(world);
  const double input_wait = std::ranges::max(world.all_gather(outcome.totals.input_wait));
  const std::int64_t activations = std::ranges::max(world.all_gather(outcome.totals.activation_bytes));
  const std::optional<EvalResult>& result = outcome.evaluation;
  JsonRecord summary{{"model", std::string(config.model.kind->name)},
                     {"data", config.data.files.path},
                     {"data_format", data.format},
                     {"ranks", std::int64_t{world.size()}},
                     {"nodes", std::int64_t{world.topology().node_count()}},
                     {"device", device.kind()},
                     {"device_description", device.description()},
                     {"amp", std::string(name_of(config.precision.compute_type()))},
                     {"zero", std::int64_t{config.memory.stage_on(world.size())}},
                     {"recompute", config.memory.recomputes},
                     {"global_batch", outcome.global_batch},
                     {"steps", outcome.steps},
                     {"skipped_steps", outcome.skipped_steps},
                     {"test_loss", result ? JsonValue(result->loss) : JsonValue()},
                     {"test_accuracy", result ? number_or_null(result->accuracy) : JsonValue()},
                     {"test_samples", result ? result->samples : 0},
                     {"skipped_samples", outcome.totals.skipped_samples},
                     {"skipped_test_samples", result ? result->skipped_samples : 0},
                     {"seconds", rounded(outcome.totals.seconds, 1000)},
                     {"input_wait_s", rounded(input_wait, 1000)},
                     {"samples_per_s", rounded(samples_per_s, 1000)},
                     {"peak_rss_mib", rounded(memory, 10)}};
  if (result && !result->targets.empty()) summary.emplace_back("test_rmse", result->rmse(10000));
  if (outcome.steps > 0)
    summary.emplace_back("peak_activation_mib", rounded(static_cast<double>(activations) / (1 << 20), 100));
  if (const std::string path = device.compute_stream().attention_path().text; !path.empty())
    summary.emplace_back("attention", path);
  outcome.throughput.add_fields(summary, samples_per_s);
  if (outcome.throughput.peak_flops_per_s > 0)
    summary.emplace_back("peak_flops_per_s", outcome.throughput.peak_flops_per_s);
  return summary;
}

}  // namespace ringfuse::launch
