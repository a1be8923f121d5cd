#pragma once

#include <functional>
#include <optional>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/launch/profile/step_times.hpp>
#include <ringfuse/launch/setup/workload.hpp>

namespace ringfuse::launch {

struct EvalResult {
  std::int64_t samples = 0;
  std::int64_t skipped_samples = 0;
  double loss = 0;                   ///< The mean over the labels.
  std::optional<double> accuracy{};  ///< Unset for regression.
  StepTimes times{};                 ///< On this rank.
  double input_wait = 0;             ///< On this rank, in seconds.

  /// As in "validation loss 0.3512, accuracy 87.10% on 10000 samples".
  std::string describe(bool are_training_samples = false) const;
};

/// Collective. Evaluates every sample of the validation split exactly once. Throws a JobError if the loss is not
/// finite. If `should_stop` returns true on any rank before a batch, there is no result on any.
std::optional<EvalResult> evaluate(comm::World& world, const Workload& workload, const PrecisionConfig& precision,
                                   const data::ReadOptions& reading, std::int64_t global_batch,
                                   const std::function<bool()>& should_stop = {});

/// The weight of the largest magnitude, where NaN is the largest of all: the first suspect when values overflow.
struct LargestWeight {
  std::string tensor;
  float magnitude = 0;
};
LargestWeight find_largest_weight(const models::Module& model);

}  // namespace ringfuse::launch
