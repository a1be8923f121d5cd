#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringfuse/launch/setup/workload.hpp>

// Reads the fp32 weights of a model, whether or not it is sharded.

namespace ringfuse::launch {

/// The metadata of the workload's weight files.
io::Metadata weights_metadata(const Workload& workload);

/// Collective. Runs `work` on rank 0, however long it takes, and shares its error. It gets the tensors of a weight
/// file, whose values come from the shards one tensor at a time, and only until it returns.
using WeightsUser = std::function<void(const std::vector<io::TensorToSave>& tensors)>;
void with_whole_weights(comm::World& world, const Workload& workload, const WeightsUser& work);

/// The weight of the largest magnitude, where NaN is the largest of all: the first suspect when values overflow.
struct LargestWeight {
  std::string tensor;  ///< Empty if it is not known.
  float magnitude = 0;
};

/// Collective if there is a world. A sharded model needs one.
LargestWeight find_largest_weight(const Workload& workload, comm::World* world);

}  // namespace ringfuse::launch
