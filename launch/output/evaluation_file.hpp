#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/core/data/input_spec.hpp>

// evaluation.json: where a model goes wrong on the validation split. `ringfuse report` draws it.

namespace ringfuse::launch {

struct ConfusionCell {
  std::int64_t label = 0;
  std::int64_t prediction = 0;
  std::int64_t count = 0;
};

/// The errors on one target, in the data's units. They are NaN if all its values are missing.
struct TargetErrors {
  std::string name;
  std::int64_t count = 0;
  double rmse = NAN;
  double mae = NAN;
  double r2 = NAN;
  std::vector<double> true_values{};  ///< These two are of evenly spaced samples.
  std::vector<double> predicted_values{};
};

std::string format_evaluation(std::int64_t samples, const data::InputSpec& spec,
                              const std::vector<ConfusionCell>& confusion);

/// `fields` is [grid..., channels] if the targets are fields.
std::string format_evaluation(std::int64_t samples, const std::vector<TargetErrors>& targets, const Shape& fields = {});

}  // namespace ringfuse::launch
