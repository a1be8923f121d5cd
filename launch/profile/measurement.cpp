#include <algorithm>

#include <fmt/ranges.h>

#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/profile/measurement.hpp>

namespace ringfuse::launch {

double RankProfile::total_input_wait() const {
  constexpr double min_busy_share = 0.8;
  const double waited = seconds[StepPhase::input];
  if (reading < min_busy_share * seconds.sum()) return waited;
  return waited + std::max(std::min(reading, seconds.sum()) - seconds.local_work(), 0.0);
}

bool Measurement::is_valid() const {
  const auto is_time = [](double seconds) { return seconds >= 0 && seconds < 1e9; };
  return nodes >= 1 && nodes <= std::ssize(ranks) && is_time(job_seconds) &&
         std::ranges::all_of(ranks,
                             [&](const RankProfile& rank) {
                               return rank.samples >= 0 && rank.samples < 1e12 && is_time(rank.reading) &&
                                      std::ranges::all_of(rank.seconds.values, is_time);
                             }) &&
         std::ranges::all_of(buckets,
                             [&](const BucketProfile& each) { return each.bytes >= 0 && is_time(each.lead); }) &&
         std::ranges::all_of(all_reduce,
                             [&](const AllReduceTiming& each) {
                               return each.bytes > 0 && each.seconds > 1e-12 && is_time(each.seconds);
                             }) &&
         step_seconds() > 1e-9 && samples_per_step() > 1e-9;
}

StepBreakdown Measurement::mean() const {
  StepBreakdown mean;
  for (const RankProfile& rank : ranks) {
    for (std::size_t phase = 0; phase < phase_names.size(); ++phase)
      mean.values[phase] += rank.seconds.values[phase] / static_cast<double>(ranks.size());
  }
  return mean;
}

double Measurement::samples_per_step() const {
  double samples = 0;
  for (const RankProfile& rank : ranks) samples += rank.samples;
  return samples;
}

std::string to_json(const Measurement& measurement, int indent) {
  return json::dump(measurement_format_version, json::encode(measurement), indent);
}

Measurement read_measurement(const std::string& path) {
  return json::read<Measurement>(path, measurement_format_version,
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

std::string describe_memory(const MemoryByKind& memory) {
  std::vector<std::string> kinds;
  MemoryByKind::fields(memory, [&](const char* name, std::int64_t bytes) {
    kinds.push_back(fmt::format("{} {:.1f}", name, static_cast<double>(bytes) / (1 << 20)));
  });
  return fmt::format("{} MiB", fmt::join(kinds, ", "));
}

}  // namespace ringfuse::launch
