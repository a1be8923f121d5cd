#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <ringfuse/core/data/discovery/splits.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/data/rank_group.hpp>

namespace ringfuse::data {

/// The task, if the flags or the weights give it. Throws InputError if the two disagree.
std::optional<Task> stated_task(const DataOptions& options, const InputSpec& weights);

struct DatasetSource {
  std::string path;
  std::string dataset;
  std::int64_t samples = 0;  ///< Of the file. The dataset may have fewer records.
};

/// The state that formats and datasets share while a data set is opened: the options, the files, and the decisions made
/// so far.
struct OpenContext {
  /// Collective. Rank 0 finds the splits by their file names. Throws InputError.
  OpenContext(RankGroup& ranks, DataOptions requested, Modality modality, InputSpec known = {});

  /// For synthetic data, which has no files.
  OpenContext(RankGroup& ranks, DataOptions requested, InputSpec known);

  /// The entry's path on this rank. Ranks may have the data under different paths.
  std::filesystem::path path_of(const Entry& entry) const;

  /// Whether the --holdout of the weights' run may apply: it had one, and no flag chooses the held-out data.
  bool may_hold_out_as_trained() const {
    return weights_spec.split.fraction > 0 && !options.held_out_fraction && options.held_out_split.empty() &&
           !options.is_for_prediction;
  }

  /// Returns the fraction of the training split to hold out: --holdout, or that of the weights' run if this is its
  /// data. Throws InputError if samples that were trained on would be evaluated as held out; `overlaps` looks for
  /// those.
  double resolve_holdout(const DataFingerprint& training, const std::function<bool()>& overlaps);

  /// Refuses a run from --init whose validation split would have samples that the weights were trained on.
  [[noreturn]] void reject_trained_validation() const;

  RankGroup& group;
  DataOptions options;
  const InputSpec weights_spec;  ///< What the weights store about their input.
  Splits splits;
  InputSpec resolved_spec;   ///< What has been decided so far.
  std::optional<Task> task;  ///< From the flags or the weights; else the first labels decide.
  bool has_read_table = false;
  bool has_applied_inputs = false;     ///< --inputs gave the columns of an array.
  bool has_read_variables = false;     ///< `resolved_spec.fields` describes the data.
  bool maps_fields = false;            ///< The model needs targets on the grid of its inputs.
  bool takes_other_grids = false;      ///< Its weights may suit another grid than that of their training.
  std::vector<DatasetSource> sources;  ///< For prediction: the first input dataset of each HDF5 file.
  bool evaluates_training_samples = false;

  std::vector<std::string> notes;  ///< What was found, for the log.
  std::vector<std::string> warnings;
};

}  // namespace ringfuse::data
