#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/output/evaluation_file.hpp>

// What an evaluation measures beside the loss. Each rank adds its own batches, and all then call `reduce`.

namespace ringfuse::launch {

class ConfusionMatrix {
 public:
  /// The labels are int32, one for each row of logits.
  void add(const Tensor& logits, const Tensor& labels);

  /// Collective. The cells that are not 0, row by row.
  std::vector<ConfusionCell> reduce(comm::World& world) const;

 private:
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts_;
};

class RegressionMetrics {
 public:
  /// The spec outlives it. With `keeps_values`, some of the `samples`, or of their grid points, keep their true and
  /// predicted values.
  RegressionMetrics(const data::InputSpec& spec, std::int64_t samples, bool keeps_values);

  /// Both tensors are standardised, and start at the sample `first`.
  void add(const Tensor& outputs, const Tensor& labels, std::int64_t first);

  /// Collective. The channels of a field count as one target.
  std::vector<TargetErrors> reduce(comm::World& world) const;

 private:
  struct Sums {
    std::int64_t count = 0;
    double squared_errors = 0;
    double absolute_errors = 0;
    double values = 0;
    double squared_values = 0;
  };

  struct Point {
    std::int64_t row = 0;
    std::int64_t target = 0;
    float value = 0;
    float output = 0;
  };

  TargetErrors errors_of(Range channels, const std::vector<std::vector<Sums>>& by_rank) const;

  const data::TargetSpec& targets_;
  std::int64_t rows_per_sample_;         ///< A row has one value of each target. Fields have one for each grid point.
  std::int64_t stride_ = 0;              ///< Between the rows that are kept; 0 for none.
  std::vector<std::int64_t> result_of_;  ///< The entry of the result that each target counts in.
  std::vector<Sums> sums_;
  std::vector<Point> points_;
};

}  // namespace ringfuse::launch
