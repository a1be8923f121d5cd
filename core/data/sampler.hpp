#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/core/random.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

/// Assigns samples to ranks, like PyTorch's DistributedSampler. An epoch's order depends only on the generator and the
/// epoch. Step k takes positions [kB, (k+1)B) of that order, or what is left of it, and the ranks divide those evenly.
/// Nothing is padded, repeated or dropped, so a rank's share may be empty. Steps and epochs count from 0.
struct Sampler {
  std::int64_t samples = 0;
  std::int64_t global_batch = 1;
  std::optional<Random> shuffle;  ///< Without one, the order is that of the data.
  int rank = 0;
  int ranks = 1;

  std::int64_t steps_per_epoch() const { return divide_up(samples, global_batch); }
  std::int64_t epoch_of(std::int64_t step) const { return step / steps_per_epoch(); }

  /// The positions of the step's global batch in its epoch's order.
  Range positions(std::int64_t step) const;

  std::vector<std::int64_t> local_indices(std::int64_t step) const;
  std::int64_t largest_share() const { return even_part(positions(0), ranks, rank).size; }
};

}  // namespace ringfuse::data
