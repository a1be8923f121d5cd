#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/gpu_placement.hpp>
#include <ringfuse/launch/setup/load_workload.hpp>
#include <ringfuse/launch/setup/memory_advice.hpp>
#include <ringfuse/launch/tools/estimate.hpp>

namespace ringfuse::launch {
namespace {

double to_mebibytes(std::int64_t bytes) { return std::round(static_cast<double>(bytes) * 10 / (1 << 20)) / 10; }

std::string estimate_as_json(const MemoryEstimate& sizes, const MemorySettings& settings, bool is_on_gpu,
                             const EstimateConfig& options, const std::optional<MemoryAdvice>& advice) {
  NamedNumbers kinds;
  sizes.for_each_kind([&](const char* name, std::int64_t bytes) { kinds.emplace_back(name, to_mebibytes(bytes)); });
  JsonRecord record{{"format_version", std::int64_t{1}},       {"device", std::string(is_on_gpu ? "cuda" : "cpu")},
                    {"ranks", std::int64_t{settings.ranks}},   {"parameters", sizes.parameters},
                    {"peak_mib", to_mebibytes(sizes.total())}, {"mib_by_kind", kinds}};
  if (options.memory) {
    record.emplace_back("fits", sizes.total() <= *options.memory);
    record.emplace_back("cheapest_flags", advice ? JsonValue(advice->flags()) : JsonValue());
    record.emplace_back("cheapest_ranks", advice ? JsonValue(std::int64_t{advice->settings.ranks}) : JsonValue());
    record.emplace_back("cheapest_peak_mib", advice ? JsonValue(to_mebibytes(advice->bytes)) : JsonValue());
  }
  std::string line = to_json_line(record);
  line.pop_back();
  return line;
}

}  // namespace

ExitStatus estimate(const RunConfig& config, const EstimateConfig& options) {
  const bool is_open = config.device.kind == DeviceKind::automatic;
  const bool is_on_gpu = is_open ? has_nvidia_hardware() : config.device.kind == DeviceKind::cuda;
  Workload workload = outline_workload(config);
  workload.blueprint.shards = 1 << 10;  // Any size may be asked about.
  const MemoryEstimator estimator(config, workload, is_on_gpu, static_cast<int>(options.ranks));
  const MemorySettings& settings = estimator.settings();
  const MemoryEstimate sizes = estimator.estimate(settings);
  const std::optional<MemoryAdvice> advice =
      options.memory ? cheapest_settings(estimator, *options.memory) : std::nullopt;
  if (options.json) {
    print_line(estimate_as_json(sizes, settings, is_on_gpu, options, advice));
    return status_done;
  }

  std::string text =
      fmt::format("{} with {} parameters, on {} of {} each, with {}\n{} of a rank{}:", config.model.kind->name,
                  format_integer(sizes.parameters), format_count(settings.ranks, "rank"),
                  format_count(estimator.batch_on(settings.ranks), "sample"), MemoryAdvice{settings}.flags(),
                  is_on_gpu ? "GPU memory" : "Host memory",
                  is_open && !is_on_gpu ? " on the CPU (for GPUs, pass --device cuda)" : "");
  const auto add_row = [&](const char* name, std::int64_t bytes) {
    if (bytes > 0) text += fmt::format("\n  {:12} {:>10}", name, format_memory(bytes));
  };
  sizes.for_each_kind(add_row);
  add_row("peak", sizes.total());
  if (options.memory) {
    text += fmt::format("\nThat {}. {}.", sizes.total() <= *options.memory ? "fits" : "does not fit",
                        describe_advice(estimator, *options.memory, advice));
  }
  print_line(text);
  return status_done;
}

}  // namespace ringfuse::launch
