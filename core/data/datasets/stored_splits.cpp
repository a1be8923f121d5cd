#include <fmt/format.h>

#include <ringfuse/core/data/datasets/fingerprints.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// These formats have numbered classes and byte values, so a held-out split can be read without the training split.
bool is_self_contained(const Split& split) {
  const bool is_idx = split.kind() == FileKind::array && split.files[0].member.empty() &&
                      io::lower_case(split.files[0].path).find(".npy") == std::string::npos;
  return is_idx || split.kind() == FileKind::binary || split.kind() == FileKind::tar || split.kind() == FileKind::pipe;
}

[[noreturn]] void reject_without_targets(const OpenContext& context, const Split& split) {
  const std::vector<std::string>& names = context.resolved_spec.targets.names;
  io::reject(context.path_of(split.files[0]).string(),
             names.empty()
                 ? "has no targets. Name their columns with --targets"
                 : fmt::format("has no values of the target {}. Add them, or use predict", io::quoted(names[0])));
}

std::optional<Samples> open_held_out(OpenContext& context, const Split& split) {
  const bool is_optional = context.options.is_for_training && context.options.held_out_split.empty();
  std::optional<Samples> samples;
  try {
    samples = open_split(context, split, /*is_training_split=*/false);
  } catch (const InputError& error) {
    if (!is_optional) throw;
    throw InputError(fmt::format("{}. To train without this validation split, pass --test-part none", error.what()));
  }
  if (samples) return samples;
  const std::string file = context.path_of(split.files[0]);
  if (!is_optional && context.task == Task::regression) reject_without_targets(context, split);
  if (!is_optional)
    io::reject(file, "has no label column, so it cannot be evaluated. Use --holdout, or another --test-part");
  context.warnings.push_back(
      fmt::format("{} has no labels, so it is not evaluated. --holdout 0.1 would evaluate on a tenth of the "
                  "training split instead",
                  file));
  return std::nullopt;
}

void reject_unused_flags(const OpenContext& context, const Samples& samples) {
  const DataOptions& options = context.options;
  const auto reject = [&](bool is_unused, std::string_view flag) {
    if (is_unused)
      throw InputError(fmt::format("{} has no effect on {} ({}, {}). Leave it out", flag, options.path, samples.format,
                                   samples.describe_shape()));
  };
  const bool has_names = context.has_read_variables;
  reject(!options.axes.empty() && context.resolved_spec.axes.empty() && !has_names, "--axes");
  if (context.has_read_table) return;
  reject(!options.input_columns.empty() && !context.has_applied_inputs && !has_names, "--inputs");
  const bool is_array = samples.format == "IDX" || samples.format == "NumPy";
  reject(!options.target_columns.empty() && !has_names &&
             !(context.task == Task::regression && (is_array || options.is_for_prediction)) &&
             !(is_array && options.target_columns.size() == 1),
         "--targets");
  reject(!options.label_column.empty() && (!has_names || is_array), "--label-column");
  reject(!options.ignored_columns.empty(), "--ignore-columns");
  reject(options.has_header.has_value(), "--header");
  reject(options.decimal_mark != 0, "--decimal");
}

void require_targets(const OpenContext& context, const StoredSplits& stored) {
  for (const std::optional<Samples>* split : {&stored.training, &stored.held_out}) {
    if (!*split || (*split)->target_count > 0) continue;
    io::reject((*split)->location(0),
               fmt::format("has a class, but {} needs targets. Give those in a table or an array",
                           context.weights_spec.targets.count() > 0 ? context.weights_spec.origin : "a regression"));
  }
}

StoredSplits open_for_prediction(OpenContext& context, bool needs_training) {
  const Splits& splits = context.splits;
  StoredSplits stored;
  if (needs_training && splits.training && splits.held_out && context.weights_spec.source != InputSpec::Source::current)
    stored.training = open_split(context, *splits.training, /*is_training_split=*/true);
  stored.held_out = open_split(context, splits.predicted(), /*is_training_split=*/false);
  reject_unused_flags(context, stored.first());
  return stored;
}

}  // namespace

StoredSplits open_stored_splits(OpenContext& context, bool needs_training) {
  const DataOptions& options = context.options;
  if (options.is_for_prediction) return open_for_prediction(context, needs_training);
  const Splits& splits = context.splits;
  const bool has_full_spec = context.weights_spec.source == InputSpec::Source::current;
  const auto shared_fingerprint = [&](const Samples& samples) {
    return context.group.from_rank_0([&] { return quick_fingerprint(samples); });
  };
  StoredSplits stored;
  const auto open_training = [&] {
    if (!splits.training) return;
    stored.training = open_split(context, *splits.training, /*is_training_split=*/true);
    const auto overlaps = [&] {
      return contains_probed_samples(*stored.training, context.weights_spec.split.fingerprint.probes);
    };
    if (stored.training)
      return static_cast<void>(context.resolve_holdout({shared_fingerprint(*stored.training)}, overlaps));
    if (context.task == Task::regression) reject_without_targets(context, *splits.training);
    io::reject(
        context.path_of(splits.training->files[0]).string(),
        fmt::format("has no label column, as the data of {} had. Add one, or name it with --label-column or --targets",
                    context.weights_spec.origin));
  };
  const bool opens_training = options.is_for_training || !splits.held_out || context.may_hold_out_as_trained() ||
                              (!has_full_spec && (needs_training || !is_self_contained(*splits.held_out)));
  if (opens_training) open_training();
  if (splits.held_out) {
    stored.held_out = open_held_out(context, *splits.held_out);
    if (!opens_training && !has_full_spec && stored.held_out && !stored.held_out->labels.names.empty()) open_training();
  }
  reject_unused_flags(context, stored.first());
  if (context.task == Task::regression) require_targets(context, stored);
  if (options.is_for_training && context.may_hold_out_as_trained() && !stored.held_out &&
      context.resolved_spec.split.fraction == 0) {
    context.warnings.push_back(
        fmt::format("this is other data than that of {}, so its --holdout does not apply, and nothing is validated. "
                    "Pass --holdout {:g}",
                    context.weights_spec.origin, context.weights_spec.split.fraction));
  }
  if (options.is_for_training || context.resolved_spec.split.fraction > 0) return stored;

  if (!stored.held_out && splits.is_divided)
    io::reject(options.path,
               "has no validation split. Name what to evaluate with --test-part, or pass the run's --holdout");
  if (!stored.held_out) std::swap(stored.training, stored.held_out);
  if (has_full_spec) stored.training.reset();
  context.evaluates_training_samples =
      has_full_spec && shared_fingerprint(stored.held_out.value()) == context.weights_spec.split.fingerprint.whole;
  return stored;
}

void apply_holdout(OpenContext& context, StoredSplits& stored) {
  SplitSpec& split = context.resolved_spec.split;
  if (split.fraction > 0) stored.held_out = split_off(stored.training.value(), split.fraction);
  // A run without --holdout needs them too, since a later one may hold out some of its samples.
  if (!context.options.is_for_training || split.fingerprint.whole.empty()) return;
  split.fingerprint.probes = context.group.from_rank_0([&] { return probe_fingerprints(*stored.training); });
}

}  // namespace ringfuse::data
