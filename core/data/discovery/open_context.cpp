#include <fmt/format.h>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

std::optional<Task> stated_task(const DataOptions& options, const InputSpec& weights) {
  // Another program's weights do not say what their outputs mean.
  using Source = InputSpec::Source;
  const bool classifies =
      weights.classes > 0 && (weights.source == Source::current || weights.source == Source::version_1);
  if (!classifies && weights.targets.count() == 0) return options.task;
  const Task trained = classifies ? Task::classification : Task::regression;
  if (options.task.value_or(trained) == trained) return trained;
  throw InputError(fmt::format("{} was trained for {}. Leave {} out, or train with --new-classifier", weights.origin,
                               classifies ? "classification" : "regression",
                               classifies ? "--task" : "--task, --classes and --class-names"));
}

OpenContext::OpenContext(RankGroup& ranks, DataOptions requested, InputSpec known)
    : group(ranks),
      options(std::move(requested)),
      weights_spec(std::move(known)),
      resolved_spec{.targets = weights_spec.targets},
      task(stated_task(options, weights_spec)) {}

OpenContext::OpenContext(RankGroup& ranks, DataOptions requested, Modality modality, InputSpec known)
    : group(ranks),
      options(std::move(requested)),
      weights_spec(std::move(known)),
      splits(group.from_rank_0([&] { return find_splits(options, modality, weights_spec); })),
      resolved_spec{.columns = weights_spec.columns, .targets = weights_spec.targets},
      task(stated_task(options, weights_spec)),
      maps_fields(modality == Modality::fields),
      takes_other_grids(maps_fields),
      warnings(splits.warnings) {
  const bool is_piped = splits.training && splits.training->kind() == FileKind::pipe;
  if (!is_piped && !splits.is_pattern) require_data_path(options.path);
  resolved_spec.split.training_split = options.training_split = splits.training_name;
  options.held_out_split = splits.held_out_name;
  if (options.held_out_split != "none") resolved_spec.split.held_out_split = options.held_out_split;
  if (splits.training) resolved_spec.split.files = splits.training->names_fingerprint();
}

double OpenContext::resolve_holdout(const DataFingerprint& training, const std::function<bool()>& overlaps) {
  SplitSpec& split = resolved_spec.split;
  split.fingerprint = training;
  split.fraction = options.held_out_fraction.value_or(0);
  const SplitSpec& trained = weights_spec.split;
  const bool is_same = training.whole == trained.fingerprint.whole;
  if (is_same && split.fraction > trained.fraction && !weights_spec.is_resumed) {
    io::reject(options.path,
               fmt::format("is the data of {}, which held out {}, so --holdout {:g} would evaluate samples that were "
                           "trained on. Leave --holdout out{}",
                           weights_spec.origin,
                           trained.fraction > 0 ? fmt::format("a fraction of {:g}", trained.fraction) : "none of it",
                           split.fraction, options.is_for_training ? ", or train without --init" : ""));
  }
  if (may_hold_out_as_trained() && is_same) {
    split.fraction = trained.fraction;
    splits.held_out.reset();
    notes.push_back(fmt::format("holding out the same {:g} as {}", split.fraction, weights_spec.origin));
  }
  // The split goes by the samples' places, so other data is split elsewhere.
  const bool is_split_anew = !is_same && !weights_spec.is_resumed && (split.fraction > 0 || trained.fraction > 0) &&
                             options.held_out_split.empty() && !splits.held_out;
  if (!is_split_anew || !group.from_rank_0(overlaps)) return split.fraction;
  if (options.is_for_training) reject_trained_validation();
  io::reject(
      options.path,
      fmt::format("has samples that {} was trained on, but differs from that run's data, so its validation split "
                  "cannot be rebuilt. Pass the original --data, or name this with --test-part to evaluate all of it",
                  weights_spec.origin));
}

void OpenContext::reject_trained_validation() const {
  io::reject(
      options.path,
      fmt::format("has samples that {} was trained on, which a validation split of it would include. {} "
                  "--test-part FILE with samples that no run trains on, or --test-part none; or train without --init",
                  weights_spec.origin, options.held_out_fraction ? "Instead of --holdout, pass" : "Pass"));
}

std::filesystem::path OpenContext::path_of(const Entry& entry) const {
  const std::filesystem::path path = options.path;
  if (splits.depth == 0) return entry.path.empty() ? path : path / entry.path;
  const bool is_the_file = splits.training && entry.path == splits.training->files[0].path &&
                           options.training_split.empty() && !splits.is_pattern;
  return is_the_file ? path : without_last(path, splits.depth) / entry.path;
}

}  // namespace ringfuse::data
