#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/safetensors_buffer.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>
#include <ringfuse/models/module.hpp>

// Saves and restores batch norm's running statistics. Without --sync-bn each rank has its own, and averaging them in
// place would make a run's bits depend on when it saved. So the weight file gets their mean, and ranks.safetensors
// keeps each rank's, for a job that resumes on the same number of ranks.

namespace ringfuse::launch {

inline constexpr const char* checkpoint_ranks_name = "ranks.safetensors";

/// A host copy of the running statistics, for the thread that writes the checkpoint.
class RankStatistics {
 public:
  /// Collective. Rank 0 gets the statistics of all ranks if `ranks_differ`, else its own. Other ranks get none.
  RankStatistics(comm::World& world, const models::Module& model, bool ranks_differ);

  /// `per_rank` is the buffer of ranks.safetensors; null unless the ranks differ.
  void write_into(const SafetensorsBuffer& weights, const SafetensorsBuffer* per_rank) const;

 private:
  const models::Module* model_;
  std::vector<std::int64_t> batches_;  ///< By layer.
  std::vector<std::byte> samples_;     ///< int64 [ranks, layers].
  std::vector<std::byte> values_;      ///< fp32; for each rank, each layer's means and then its variances.
  std::int64_t ranks_ = 1;
};

/// The tensors that the statistics add to the weight file, and the tensors of ranks.safetensors.
std::vector<io::TensorInfo> statistics_infos(const models::Module& model);
std::vector<io::TensorInfo> per_rank_infos(const models::Module& model, std::int64_t ranks);

/// Collective. Only rank 0 has the checkpoint. With `by_rank`, each rank gets its own statistics instead of the mean.
void restore_statistics(comm::World& world, const models::Module& model, const Checkpoint* checkpoint, bool by_rank);

}  // namespace ringfuse::launch
