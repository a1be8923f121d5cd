#include <algorithm>

#include <ringfuse/core/data/datasets/field_statistics.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {
namespace {

/// Chan's formula for the sum of squares, which `deviation` holds until the end.
void add_moments(FieldChannel& all, std::int64_t count, double mean, double squares) {
  if (count == 0) return;
  const double step = mean - all.stats.mean;
  const double share = static_cast<double>(count) / static_cast<double>(all.known + count);
  all.stats.mean += step * share;
  all.stats.deviation += squares + (all.known > 0 ? step * step * share * static_cast<double>(all.known) : 0);
  all.known += count;
}

void add_values(FieldChannel& channel, std::span<const double> values, std::int64_t sample) {
  std::int64_t count = 0;
  double origin = NAN;  // Sums of differences from it keep their digits, and are 0 for a constant.
  double sum = 0;
  double squares = 0;
  for (const double x : values) {
    if (std::isnan(x)) continue;
    if (x < channel.stats.second_min || x > channel.stats.second_max) channel.stats.note_extreme(x, sample);
    if (count++ == 0) origin = x;
    sum += x - origin;
    squares += (x - origin) * (x - origin);
  }
  channel.missing += std::ssize(values) - count;
  const double mean = sum / static_cast<double>(std::max<std::int64_t>(count, 1));
  add_moments(channel, count, origin + mean, std::max(squares - sum * mean, 0.0));
}

void merge_channels(std::vector<FieldChannel>& all, const std::vector<FieldChannel>& part) {
  all.resize(part.size());
  for (std::size_t each = 0; each < part.size(); ++each) {
    const auto& [stats, known, missing] = part[each];
    all[each].missing += missing;
    add_moments(all[each], known, stats.mean, stats.deviation);
    for (const auto& [x, sample] :
         {std::pair(stats.min, stats.sample_of_min), std::pair(stats.max, stats.sample_of_max),
          std::pair(stats.second_min, stats.sample_of_min), std::pair(stats.second_max, stats.sample_of_max)}) {
      if (std::isfinite(x)) all[each].stats.note_extreme(x, sample);
    }
  }
}

/// The split is cut into `count` strata. A random sample of each is taken, since evenly spaced ones could all be of one
/// season or time of day.
FieldSummary summarize_strata(const Samples& samples, std::int64_t count, Range strata) {
  FieldSummary part{std::vector<FieldChannel>(samples.shape.back()),
                    std::vector<FieldChannel>(samples.read_target_fields ? samples.target_count : 0), strata.size};
  io::Fingerprint hash;
  Buffer scratch;
  for (std::int64_t index = strata.begin; index < strata.end(); ++index) {
    const Range stratum = even_part({0, samples.size()}, count, index);
    const std::int64_t sample = stratum.begin + Random(0).below(stratum.size, index);
    const auto add = [&](const FieldReader& read, std::vector<FieldChannel>& channels) {
      if (channels.empty()) return;
      read(sample, scratch, [&](std::int64_t channel, std::int64_t /*point*/, std::span<const double> values) {
        add_values(channels[channel], values, sample);
        hash.add(std::as_bytes(values));
      });
    };
    add(samples.read_input_fields, part.inputs);
    add(samples.read_target_fields, part.targets);
  }
  part.fingerprint = hash.text();
  return part;
}

}  // namespace

FieldSummary summarize_fields(RankGroup& group, const Samples& samples, const FieldSpec& spec,
                              std::int64_t max_values) {
  const std::int64_t values =
      element_count(samples.shape) + (samples.read_target_fields ? element_count(spec.output()) : 0);
  const std::int64_t count = std::min(samples.size(), std::clamp<std::int64_t>(max_values / values, 8, 16384));
  // The parts do not depend on the ranks, and are merged in their order. Their number bounds the message.
  const std::int64_t parts =
      std::min(count, std::clamp<std::int64_t>(16384 / (samples.shape.back() + samples.target_count), 1, 256));
  const Range share = even_part({0, parts}, group.size(), group.rank());
  std::vector<FieldSummary> own;
  for (std::int64_t part = share.begin; part < share.end(); ++part)
    own.push_back(summarize_strata(samples, count, even_part({0, count}, parts, part)));

  FieldSummary all{.samples = count};
  io::Fingerprint hash;
  for (const std::string& bytes : group.gather(io::encode(own))) {
    for (const FieldSummary& part : io::decode<std::vector<FieldSummary>>(bytes)) {
      merge_channels(all.inputs, part.inputs);
      merge_channels(all.targets, part.targets);
      hash.add(std::as_bytes(std::span(part.fingerprint)));
    }
  }
  for (std::vector<FieldChannel>* side : {&all.inputs, &all.targets}) {
    for (FieldChannel& channel : *side) channel.stats.finish(static_cast<double>(channel.known));
  }
  all.fingerprint = hash.text();
  return all;
}

}  // namespace ringfuse::data
