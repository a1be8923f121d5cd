#include <algorithm>
#include <type_traits>

#include <fmt/format.h>

#include <ringfuse/comm/profile/json_text.hpp>
#include <ringfuse/comm/profile/measurement.hpp>

namespace ringfuse::comm {
namespace {

/// An object's fields or an array's items, each after a comma.
template <class Value>
std::string encode_members(const Value& value);

template <class Value>
std::string encode_value(const Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    return to_json_text(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return fmt::format("{}", value);
  } else {
    const std::string members = encode_members(value).erase(0, 1);
    return std::ranges::range<Value> ? '[' + members + ']' : '{' + members + '}';
  }
}

template <class Value>
std::string encode_members(const Value& value) {
  std::string text;
  if constexpr (std::ranges::range<Value>) {
    for (const auto& item : value) text += ',' + encode_value(item);
  } else {
    Value::fields(value, [&](const char* name, const auto& field) {
      text += fmt::format(R"(,"{}":{})", name, encode_value(field));
    });
  }
  return text;
}

}  // namespace

double RankProfile::total_input_wait() const {
  constexpr double min_busy_share = 0.8;
  const double waited = seconds[StepPhase::input];
  if (reading < min_busy_share * seconds.sum()) return waited;
  return waited + std::max(std::min(reading, seconds.sum()) - seconds.local_work(), 0.0);
}

bool Measurement::is_valid() const {
  const auto is_time = [](double seconds) { return seconds >= 0 && seconds < 1e9; };
  const auto is_amount = [](auto amount) { return amount >= 0 && static_cast<double>(amount) < 1e30; };
  const auto is_valid_rank = [&](const RankProfile& rank) {
    return rank.samples >= 0 && rank.samples < 1e12 && is_amount(rank.peak_rss) &&
           std::ranges::all_of(rank.seconds.values, is_time) &&
           std::ranges::all_of(
               std::array{rank.reading, rank.cores.wait, rank.cores.wait_computing, rank.cores.other_load}, is_time);
  };
  const auto is_valid_transfer = [&](const Transfer& each) {
    return each.bytes >= 0 && each.nodes >= 1 && each.nodes <= std::min(each.ranks, nodes) &&
           each.ranks <= std::ssize(ranks) && is_time(each.submitted) && is_time(each.needed - Transfer::never);
  };
  return nodes >= 1 && nodes <= std::ssize(ranks) && is_time(job_seconds) && is_amount(gpu_bytes) &&
         is_amount(parameters) && is_amount(flops_per_step) && is_amount(peak_flops_per_s) &&
         is_amount(counted_samples) && std::ranges::all_of(ranks, is_valid_rank) &&
         std::ranges::all_of(transfers, is_valid_transfer) &&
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

std::int64_t Measurement::largest_peak_rss() const {
  return ranks.empty() ? 0 : std::ranges::max(ranks, {}, &RankProfile::peak_rss).peak_rss;
}

std::string to_json_line(const Measurement& measurement) {
  return fmt::format(R"({{"format_version":{},"ringfuse":"{}"{}}}{})", measurement_format_version, RINGFUSE_VERSION,
                     encode_members(measurement), '\n');
}

}  // namespace ringfuse::comm
