#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/profile/job_description.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Whether any rank has more threads than cores. Containers and simulated hosts on one machine share cores.
bool are_cores_oversubscribed(comm::World& world, int threads) {
  const std::vector<std::string> machines = world.all_gather_texts(machine_identity());
  const std::vector<cpu::Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  const std::vector<int> all_threads = world.all_gather(threads);
  const cpu::Cores& own = cores[world.rank()];
  double demand = 0;  // The threads that all ranks put on this rank's cores.
  int on_node = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (machines[rank] != machines[world.rank()]) continue;
    const auto common =
        std::ranges::count_if(cores[rank], [&](int core) { return std::ranges::binary_search(own, core); });
    demand += static_cast<double>(all_threads[rank] * common) / static_cast<double>(cores[rank].size());
    if (world.host_of(rank) == world.host_of(world.rank())) on_node += all_threads[rank];
  }
  const bool is_oversubscribed =
      demand > 1.001 * static_cast<double>(own.size()) || on_node > cpu::core_quota().value_or(on_node);
  return std::ranges::max(world.all_gather(static_cast<char>(is_oversubscribed))) != 0;
}

}  // namespace

void describe_job(Measurement& measurement, Runtime& runtime, const Workload& workload,
                  const optim::DistributedOptimizer& optimizer, DType compute_type, std::int64_t activation_bytes) {
  comm::Engine& engine = runtime.engine();
  const RankDevice& rank_device = runtime.rank_device();
  comm::World& world = engine.world();
  const Device& device = *rank_device.device;
  const comm::BucketPlan& plan = optimizer.plan();
  measurement.build = fmt::format("{} ({})", version(), build_identity());
  measurement.model = workload.kind->name;
  measurement.device = device.kind();
  measurement.device_description = device.description();
  measurement.processor = cpu::processor_name();
  measurement.libraries = fmt::format("{}, {}", comm::mpi::library_version(), device.libraries());
  measurement.transport = runtime.transport();
  measurement.amp = name_of(compute_type);
  measurement.wire = name_of(plan.options().wire);
  measurement.bucket_bytes = plan.options().bucket_bytes;
  measurement.nodes = world.topology().node_count();
  measurement.is_oversubscribed = are_cores_oversubscribed(world, rank_device.threads) || rank_device.gpus_are_shared;
  measurement.job_seconds = seconds_since_launch();

  std::set<const Parameter*> parameters;  // A tied parameter is listed twice.
  for (const NamedParameter& each : workload.model->parameters()) parameters.insert(each.parameter);
  measurement.memory = {
      .optimizer = optimizer.state_bytes(),
      .activations = activation_bytes,
      .buckets = plan.size() * size_of(DType::fp32) + std::ranges::max(world.all_gather(engine.peak_device_bytes()))};
  for (const Parameter* parameter : parameters) measurement.memory.weights += parameter->bytes();
  if (!workload.shards) return;
  measurement.memory.weights = workload.shards->weight_bytes();
  measurement.memory.buckets += workload.shards->gradient_bytes() - plan.size() * size_of(DType::fp32);
}

}  // namespace ringfuse::launch
