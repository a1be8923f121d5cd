#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/profile/step_times.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::launch {

struct EvalResult {
  std::int64_t samples = 0;
  std::int64_t skipped_samples = 0;
  double loss = 0;                   ///< For each label, as the next.
  std::optional<double> accuracy{};  ///< None for regression.
  StepTimes times;                   ///< This rank's, as the next.
  double input_wait = 0;

  std::string describe(std::string_view kind = "held-out") const;
};

/// Collective. Scores every sample exactly once. Throws a JobError if the loss is not finite. `before_batch` may
/// call it off on any rank, by returning false; then there is no score on any.
std::optional<EvalResult> evaluate(comm::World& world, models::Model& model, const data::Dataset& dataset,
                                   const Options& options, const data::ReadOptions& reading, std::int64_t global_batch,
                                   const std::function<bool()>& before_batch = {});

/// The weight of the largest magnitude, where NaN is the largest of all: the first suspect when values overflow.
struct LargestWeight {
  std::string tensor;
  float magnitude = 0;
};

LargestWeight find_largest_weight(const models::Module& model);

}  // namespace ringfuse::launch
