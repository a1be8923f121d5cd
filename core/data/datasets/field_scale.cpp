#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/field_scale.hpp>
#include <ringfuse/core/data/datasets/target_scale.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// A channel without values, such as a level below the sea floor, is left as it is if its variable has others.
TargetSummary as_targets(const std::vector<FieldChannel>& channels, const std::vector<VariableSpec>& variables) {
  TargetSummary summary;
  std::span<const FieldChannel> rest = channels;
  for (const VariableSpec& variable : variables) {
    const std::span own = rest.first(variable.channels());
    const bool has_values = std::ranges::max(own, {}, &FieldChannel::known).known > 0;
    for (const FieldChannel& each : own) {
      const bool is_blank = each.known == 0 && has_values;
      summary.stats.push_back(is_blank ? ChannelStats{-1, 1, 0, 1} : each.stats);
      summary.known.push_back(is_blank ? 1 : each.known);
    }
    rest = rest.subspan(own.size());
  }
  return summary;
}

Normalization standardize_fields(const std::vector<FieldChannel>& channels) {
  Normalization measured;
  for (const FieldChannel& each : channels) {
    measured.mean.push_back(each.stats.mean);
    measured.deviation.push_back(each.stats.range() > 0 ? each.stats.deviation : std::max(each.stats.largest(), 1.0));
  }
  return measured;
}

Normalization for_field_channels(Normalization stated, std::size_t channels) {
  for (std::vector<double>* values : {&stated.mean, &stated.deviation}) {
    if (values->size() == 1) values->resize(channels, double{values->front()});
    if (values->empty() || values->size() == channels) continue;
    throw InputError(fmt::format(
        "--mean, --std or --normalize gives {} values, but the inputs have {} channels. Give one, or one for each",
        values->size(), channels));
  }
  return stated;
}

Normalization choose_input_scale(const OpenContext& context, const FieldSummary& first, const ImageOptions& requested) {
  const InputSpec& weights = context.weights_spec;
  const bool is_fixed = weights.normalization && (!context.options.is_for_training || weights.is_resumed);
  if (requested.normalization) {
    Normalization stated = for_field_channels(*requested.normalization, first.inputs.size());
    if (!is_fixed || Normalization::fields(stated) == Normalization::fields(*weights.normalization)) return stated;
    throw InputError(
        fmt::format("{} was trained with another normalisation, which is applied by itself. Leave --normalize, --mean "
                    "and --std out",
                    weights.origin));
  }
  if (is_fixed || (weights.source != InputSpec::Source::none && !requested.measures_normalization))
    return for_field_channels(weights.normalization.value_or(Normalization()), first.inputs.size());
  if (context.options.is_for_training) return standardize_fields(first.inputs);
  throw InputError("--normalize data measures fields only in training. Pass that run's --mean and --std");
}

TargetSpec choose_target_scale(OpenContext& context, const FieldSummary& first, const ImageOptions& requested) {
  const InputSpec& weights = context.weights_spec;
  const std::vector<VariableSpec>& variables = context.resolved_spec.fields.targets;
  const std::vector<std::string> names = context.resolved_spec.targets.names = channel_names(variables);
  if (weights.targets.count() > 0) return {names, weights.targets.mean, weights.targets.deviation};
  // Another program's weights give the data's units.
  if (!context.options.is_for_training ||
      (weights.source == InputSpec::Source::foreign && !requested.measures_normalization))
    return {names, std::vector(names.size(), 0.0), std::vector(names.size(), 1.0)};
  return standardize_targets(context, as_targets(first.targets, variables));
}

/// `side` is "input" or "target".
void require_trained_units(const OpenContext& context, const std::string& file, const char* side,
                           const std::vector<VariableSpec>& variables, const std::vector<FieldChannel>& channels,
                           const std::vector<double>& means, const std::vector<double>& deviations) {
  const std::vector<std::string> names = channel_names(variables);
  for (std::size_t each = 0; each < std::min(means.size(), channels.size()); ++each) {
    const ChannelStats& found = channels[each].stats;
    if (channels[each].known == 0 ||
        (std::abs(found.mean - means[each]) <= 10 * deviations[each] && found.deviation <= 64 * deviations[each]))
      continue;
    io::reject(file,
               fmt::format("is among samples whose {} {} has a mean of {:.4g} and a standard deviation of {:.3g}, but "
                           "{} has {:.4g} and {:.3g}. "
                           "Use the same units and fill values, or pass --values plain if they are",
                           side, io::quoted(names[each]), found.mean, found.deviation,
                           context.weights_spec.origin.empty() ? "the training split" : context.weights_spec.origin,
                           means[each], deviations[each]));
  }
}

}  // namespace

void choose_field_scale(OpenContext& context, const FieldSummary& first, const ImageOptions& requested) {
  InputSpec& spec = context.resolved_spec;
  spec.normalization = choose_input_scale(context, first, requested);
  if (spec.fields.has_field_targets) spec.targets = choose_target_scale(context, first, requested);
}

void check_fields(OpenContext& context, const Samples& samples, const FieldSummary& summary,
                  const ImageOptions& requested, bool is_trained_on, DType type) {
  const InputSpec& spec = context.resolved_spec;
  const std::vector<std::string> names = channel_names(spec.fields.inputs);
  const TargetSummary inputs = as_targets(summary.inputs, spec.fields.inputs);
  const bool accepts_outliers = requested.measures_normalization;
  for (std::size_t each = 0; each < names.size(); ++each) {
    if (inputs.known[each] == 0) {
      io::reject(context.options.path, fmt::format("has no value of the input {} in the {} samples that were examined. "
                                                   "Check its fill value and valid range, or leave it out",
                                                   io::quoted(names[each]), summary.samples));
    }
    if (!accepts_outliers && inputs.known[each] >= 20 &&
        (is_trained_on || context.options.values != DataOptions::Values::plain))
      require_no_far_value(samples.location, inputs.stats[each], "the input " + io::quoted(names[each]), is_trained_on);
  }
  if (!summary.targets.empty())
    check_targets(context, samples, as_targets(summary.targets, spec.fields.targets), spec.targets,
                  {is_trained_on, accepts_outliers, type});
  const bool is_from_the_same_files = !is_trained_on && spec.split.fraction > 0;
  if (context.options.values == DataOptions::Values::plain || context.weights_spec.is_resumed || is_from_the_same_files)
    return;
  const Normalization& scale = spec.normalization.value();
  if (!requested.normalization)
    require_trained_units(context, samples.location(0), "input", spec.fields.inputs, summary.inputs, scale.mean,
                          scale.deviation);
  if (context.weights_spec.source != InputSpec::Source::foreign)
    require_trained_units(context, samples.location(0), "target", spec.fields.targets, summary.targets,
                          spec.targets.mean, spec.targets.deviation);
}

}  // namespace ringfuse::data
