#pragma once

#include <memory>

#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {

/// The wire type and the bucket size for this many trained values.
comm::BucketOptions choose_buckets(const RunConfig& config, std::int64_t trained_values, bool are_sharded_on_cpu);

/// The settings of a training pass, as far as they decide which ops it runs.
models::Pass training_pass(const MemoryConfig& config);

/// Plans the shards from a trial step of a copy of the model that has no weights. It changes `kind` so that the models
/// which it builds hand their parameters over to the result, which must outlive them.
std::shared_ptr<optim::ShardedParameters> shard_model(Device& device, const RunConfig& config, models::ModelKind& kind,
                                                      const models::Blueprint& plan, int rank, int ranks);

}  // namespace ringfuse::launch
