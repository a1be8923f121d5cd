#include <algorithm>
#include <array>
#include <limits>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/target_scale.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

TargetSummary read_all_targets(const Samples& samples) {
  TargetSummary summary{std::vector<ChannelStats>(samples.target_count),
                        std::vector<std::int64_t>(samples.target_count)};
  TargetBuffer buffer{.read_ahead = 1 << 16};
  io::Fingerprint hash;
  std::vector<double> canonical(samples.target_count);  // With one NaN and one zero.
  for (std::int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::span<const double> values = samples.read_targets(sample, buffer);
    for (std::size_t target = 0; target < values.size(); ++target) {
      const double x = values[target];
      canonical[target] = std::isnan(x) ? std::numeric_limits<double>::quiet_NaN() : x + 0.0;
      if (!std::isnan(x)) {
        summary.stats[target].add(x, sample, 1 / static_cast<double>(++summary.known[target]));
        continue;
      }
      summary.missing.resize(samples.size());
      ++summary.missing[sample];
    }
    hash.add(std::as_bytes(std::span(canonical)));
  }
  for (std::size_t target = 0; target < summary.stats.size(); ++target)
    summary.stats[target].finish(static_cast<double>(summary.known[target]));
  summary.fingerprint = hash.text();
  return summary;
}

[[noreturn]] void reject_fill_value(const SampleLocator& location, const ChannelStats& values, bool is_low,
                                    const std::string& what, const std::string& others) {
  io::reject(location(is_low ? values.sample_of_min : values.sample_of_max),
             fmt::format("has the value {:g} as {}, whose {}. If it stands for a missing one, write NaN "
                         "instead; if it is correct, pass --normalize data",
                         is_low ? values.min : values.max, what, others));
}

/// A few values have no range of their own, so they are compared with the training split's.
void require_no_fill_value(const Samples& samples, const ChannelStats& values, const TargetSpec& spec,
                           std::size_t target) {
  const double mean = spec.mean[target];
  const double deviation = spec.deviation[target];
  for (const bool is_low : {true, false}) {
    const double extreme = is_low ? values.min : values.max;
    if (is_fill_value(extreme) && std::abs(extreme - mean) > 8 * deviation) {
      reject_fill_value(samples.label_location, values, is_low, "the target " + io::quoted(spec.names[target]),
                        fmt::format("mean is {:g} and standard deviation {:g}", mean, deviation));
    }
  }
}

void require_in_reach(const Samples& samples, const ChannelStats& values, const TargetSpec& spec, std::size_t target,
                      const TargetUse& use) {
  // The squared error must fit into fp32.
  const double limit = use.is_trained_on && use.output_type == DType::fp16 ? 65504 : 1e18;
  for (const bool is_low : {true, false}) {
    const double extreme = is_low ? values.min : values.max;
    if (std::abs((extreme - spec.mean[target]) / spec.deviation[target]) <= limit) continue;
    io::reject(samples.label_location(is_low ? values.sample_of_min : values.sample_of_max),
               fmt::format("has the value {:g} as the target {}, which is out of reach for outputs with a mean of {:g} "
                           "and a standard deviation of {:g}. Check its units, or train with --new-classifier",
                           extreme, io::quoted(spec.names[target]), spec.mean[target], spec.deviation[target]));
  }
}

}  // namespace

bool is_fill_value(double x) {
  constexpr std::array usual{999.0, 999.25, 999.9, 9999.0, 9999.9, 99999.0, 999999.0, 32767.0, 32768.0, 9.96921e36};
  return std::ranges::any_of(usual, [x](double fill) { return std::abs(std::abs(x) - fill) < 1e-7 * fill; });
}

void require_no_far_value(const SampleLocator& location, const ChannelStats& values, const std::string& what,
                          bool is_trained_on) {
  if (values.second_min >= values.second_max) return;
  for (const bool is_low : {true, false}) {
    const double extreme = is_low ? values.min : values.max;
    const double from = is_low ? values.second_min : values.min;
    const double to = is_low ? values.max : values.second_max;
    const double gap = is_low ? from - extreme : extreme - to;
    if (is_fill_value(extreme) ? gap > to - from : is_trained_on && gap >= 100 * (to - from))
      reject_fill_value(location, values, is_low, what, fmt::format("other values lie from {:g} to {:g}", from, to));
  }
}

TargetSummary summarize_targets(RankGroup& group, const Samples& samples) {
  return group.from_rank_0([&] { return read_all_targets(samples); });
}

TargetSpec targets_of_weights(const OpenContext& context, const std::vector<std::string>& names) {
  const InputSpec& weights = context.weights_spec;
  const std::int64_t outputs = weights.targets.count() > 0 ? weights.targets.count() : weights.classes;
  if (outputs == 0) return {};
  if (std::ssize(names) != outputs) {
    io::reject(
        context.options.path,
        fmt::format("has {} target{}, but {} predicts {}. Use that run's targets, or train with --new-classifier",
                    names.size(), names.size() == 1 ? "" : "s", weights.origin, outputs));
  }
  if (weights.targets.count() == 0) return {names, std::vector(outputs, 0.0), std::vector(outputs, 1.0)};
  TargetSpec spec = weights.targets;
  // Weights that were trained on arrays take the names of the table that they are tuned on.
  if (context.options.is_for_training) spec.names = names;
  return spec;
}

TargetSpec standardize_targets(OpenContext& context, const TargetSummary& training) {
  TargetSpec spec{context.resolved_spec.targets.names};
  std::vector<std::size_t> constant;
  for (const ChannelStats& values : training.stats) {
    const bool varies = values.range() > 0;
    if (!varies) constant.push_back(spec.mean.size());
    // A constant is predicted in units of 1, as far as its magnitude allows.
    const double size = values.largest();
    spec.mean.push_back(values.mean);
    spec.deviation.push_back(varies ? values.deviation : std::isnormal(size) ? std::clamp(1.0, 1e-6 * size, size) : 1);
  }
  if (!constant.empty()) {
    context.warnings.push_back(fmt::format(
        "the target {} is {:g} in all training samples{}", io::quoted(spec.names[constant[0]]), spec.mean[constant[0]],
        constant.size() > 1 ? fmt::format(", and {} more are constant", constant.size() - 1) : ""));
  }
  return spec;
}

void check_targets(OpenContext& context, const Samples& samples, const TargetSummary& summary, const TargetSpec& spec,
                   const TargetUse& use) {
  if (const auto empty = std::ranges::find(summary.known, 0); empty != summary.known.end()) {
    const std::string problem = fmt::format("the target {} has no value in the {} split of {}",
                                            io::quoted(spec.names[empty - summary.known.begin()]),
                                            use.is_trained_on ? "training" : "validation", context.options.path);
    if (use.is_trained_on) throw InputError(problem + ". Fill some in, or leave that target out");
    if (std::ranges::max(summary.known) == 0)
      throw InputError(problem + ". Fill some in, or choose other samples with --holdout or --test-part");
    context.warnings.push_back(problem + ", so its error is unknown");
  }
  for (std::size_t target = 0; target < summary.stats.size(); ++target) {
    if (summary.known[target] == 0) continue;
    const ChannelStats& values = summary.stats[target];
    if (!use.accepts_outliers && summary.known[target] >= 20) {
      require_no_far_value(samples.label_location, values, "the target " + io::quoted(spec.names[target]),
                           use.is_trained_on);
    } else if (!use.accepts_outliers) {
      require_no_fill_value(samples, values, spec, target);
    }
    require_in_reach(samples, values, spec, target, use);
  }
}

}  // namespace ringfuse::data
