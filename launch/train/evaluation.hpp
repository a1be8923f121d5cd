#pragma once

#include <functional>
#include <optional>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/launch/output/evaluation_file.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/profile/step_times.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/whole_weights.hpp>

namespace ringfuse::launch {

struct EvalResult {
  std::int64_t samples = 0;
  std::int64_t skipped_samples = 0;
  double loss = 0;                         ///< The mean over the labels, or over the standardised targets.
  std::optional<double> accuracy{};        ///< Unset for regression.
  std::vector<ConfusionCell> confusion{};  ///< Empty without `EvalOptions::is_detailed`, and for a language model.
  std::vector<TargetErrors> targets{};     ///< Empty for classification.
  StepTimes times{};                       ///< On this rank.
  double input_wait = 0;                   ///< On this rank, in seconds.

  /// Of the first targets only, since a JSON object with many keys is slow to write and to read.
  NamedNumbers rmse(std::size_t max_targets) const;

  /// As in "loss 0.3512, accuracy 87.10%".
  std::string describe_scores() const;
  /// As in "validation loss 0.3512, accuracy 87.10% on 10000 samples".
  std::string describe(bool are_training_samples = false) const;

  /// The contents of evaluation.json; empty if there is nothing to put there.
  std::string to_json(const data::InputSpec& spec) const;
};

struct EvalOptions {
  std::int64_t global_batch = 1;
  data::ReadOptions reading;
  bool is_detailed = true;  ///< It names skipped images, and gathers what evaluation.json needs.
  std::function<bool()> should_stop{};
  std::int64_t accumulate =
      1;  ///< The model gets a batch in this many parts, which are known to fit. Alike on all ranks.
};

/// Collective. Evaluates every sample of the validation split exactly once. If `should_stop` returns true on any rank
/// before a batch, there is no result on any.
std::optional<EvalResult> evaluate(comm::World& world, const Workload& workload, const PrecisionConfig& precision,
                                   const EvalOptions& options);

/// The cause and the remedy for outputs that are not finite, as in "in fp16; the largest weight is ...".
std::string explain_overflow(const LargestWeight& largest, const PrecisionConfig& precision);

/// Collective. Throws a JobError unless the loss is finite.
void require_finite_loss(comm::World& world, const EvalResult& result, const Workload& workload,
                         const PrecisionConfig& precision);

}  // namespace ringfuse::launch
