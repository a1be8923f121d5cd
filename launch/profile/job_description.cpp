#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/recording/step_recorder.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/launch/profile/job_description.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {

void describe_job(Measurement& measurement, Runtime& runtime, const RunConfig& config, const Workload& workload,
                  const optim::DistributedOptimizer& optimizer, std::int64_t activation_bytes,
                  double flops_per_sample) {
  const DType compute_type = config.precision.compute_type();
  comm::Engine& engine = runtime.engine();
  const RankDevice& rank_device = runtime.rank_device();
  comm::World& world = engine.world();
  Device& device = *rank_device.device;
  const comm::BucketPlan& plan = optimizer.plan();
  describe_machine(measurement, world, cpu::allowed_cores(), rank_device.threads);
  measurement.data = config.data.files.path;
  measurement.model = workload.kind->name;
  measurement.device = device.kind();
  measurement.device_description = device.description();
  measurement.libraries = fmt::format("{}, {}", comm::mpi::library_version(), device.libraries());
  measurement.transport = runtime.transport();
  measurement.amp = name_of(compute_type);
  measurement.wire = name_of(plan.options().wire);
  measurement.bucket_bytes = plan.options().bucket_bytes;
  measurement.is_oversubscribed = measurement.is_oversubscribed || rank_device.gpus_are_shared;
  measurement.flops_per_step = std::ranges::max(world.all_gather(flops_per_sample)) * measurement.samples_per_step();
  const double known_peak = rank_device.gpus_are_shared ? 0 : device.peak_flops(compute_type, workload.uses_tf32);
  measurement.peak_flops_per_s = config.device.peak_teraflops ? 1e12 * *config.device.peak_teraflops : known_peak;
  if (device.kind() != "cpu") {
    measurement.gpu_bytes =
        std::ranges::max(world.all_gather(device.memory().usage().held + engine.peak_device_bytes()));
  }

  std::set<const Parameter*> parameters;  // A tied parameter is listed twice.
  for (const NamedParameter& each : workload.model->parameters()) parameters.insert(each.parameter);
  measurement.memory = {
      .optimizer = optimizer.state_bytes(),
      .activations = std::ranges::max(world.all_gather(activation_bytes)),
      .buckets = plan.size() * size_of(DType::fp32) + std::ranges::max(world.all_gather(engine.peak_device_bytes()))};
  for (const Parameter* parameter : parameters) {
    measurement.memory.weights += parameter->bytes();
    measurement.parameters += parameter->size();
  }
  if (!workload.shards) return;
  measurement.memory.weights = workload.shards->weight_bytes();
  measurement.memory.buckets += workload.shards->gradient_bytes() - plan.size() * size_of(DType::fp32);
}

}  // namespace ringfuse::launch
