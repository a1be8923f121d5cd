
#include <fmt/ranges.h>

#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/profile/measurement.hpp>

namespace ringfuse::launch {

std::string to_json(const Measurement& measurement, int indent) {
  return json::dump(comm::measurement_format_version, json::encode(measurement), indent);
}

Measurement read_measurement(const std::string& path) {
  return json::read<Measurement>(path, comm::measurement_format_version,
                                 [](const Measurement& read) { return read.is_valid(); });
}

std::string describe_breakdown(const StepBreakdown& seconds) {
  std::vector<std::string> shares;
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    const double percent = 100 * seconds.values[phase] / seconds.sum();
    if (percent >= 0.5) shares.push_back(fmt::format("{} {:.0f}%", phase_names[phase], percent));
  }
  return fmt::format("{:.{}f} ms per step: {}", 1000 * seconds.sum(), seconds.sum() < 0.01 ? 2 : 1,
                     fmt::join(shares, ", "));
}

std::string describe_memory(const Measurement& measurement) {
  std::vector<std::string> kinds;
  MemoryByKind::fields(measurement.memory, [&](const char* name, std::int64_t bytes) {
    kinds.push_back(fmt::format("{} {:.1f}", name, static_cast<double>(bytes) / (1 << 20)));
  });
  return fmt::format("{} MiB; the whole process {:.1f} MiB", fmt::join(kinds, ", "),
                     static_cast<double>(measurement.largest_peak_rss()) / (1 << 20));
}

}  // namespace ringfuse::launch
