#pragma once

#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/models/module.hpp>

// Batch norm's running statistics. Without --sync-bn, each rank has its own during training.

namespace ringfuse::launch {

/// Collective. Gives all ranks the same statistics: the mean of theirs, weighted by the samples that each has seen
/// since they were last equal.
void average_statistics(comm::Engine& engine, const models::Module& model);

/// A copy of this rank's statistics, on the device.
class StatisticsBackup {
 public:
  /// The model outlives it.
  explicit StatisticsBackup(const models::Module& model);

  void restore() const;

 private:
  const models::Module& model_;
  std::vector<models::RunningStatistics> copies_;
};

}  // namespace ringfuse::launch
