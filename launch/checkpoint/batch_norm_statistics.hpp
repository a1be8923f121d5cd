#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/file_image.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>
#include <ringfuse/models/module.hpp>

// Batch norm's running statistics. Unless it is synchronised, each rank has its own, and averaging them for a
// checkpoint would make the result's bits depend on when one was taken. So the weight file gets their mean, and a file
// of their own keeps each rank's for a job that resumes on as many.

namespace ringfuse::launch {

inline constexpr const char* checkpoint_ranks_name = "ranks.safetensors";

class RankStatistics {
 public:
  /// Collective. Only rank 0's has contents: those of all ranks if `ranks_differ`, else its own.
  RankStatistics(comm::World& world, const models::Module& model, bool ranks_differ);

  /// `of_ranks` is null unless they differ.
  void write_into(const FileImage& weights, const FileImage* of_ranks) const;

 private:
  const models::Module* model_;
  std::vector<std::int64_t> batches_;  ///< By layer.
  std::vector<std::byte> samples_;     ///< int64 [ranks, layers].
  std::vector<std::byte> values_;      ///< fp32; for each rank, each layer's means and then its variances.
  std::int64_t ranks_ = 1;
};

/// What they add to the weight file, and what their own file has.
std::vector<io::TensorInfo> statistics_headings(const models::Module& model);
std::vector<io::TensorInfo> rank_headings(const models::Module& model, std::int64_t ranks);

/// Collective. Only rank 0 has the checkpoint.
void restore_statistics(comm::World& world, const models::Module& model, const Checkpoint* checkpoint, bool by_rank);

}  // namespace ringfuse::launch
