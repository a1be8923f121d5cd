#include <algorithm>
#include <optional>

#include <ringfuse/core/meta_device.hpp>
#include <ringfuse/core/recomputation.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/sharding.hpp>
#include <ringfuse/launch/setup/trial_batch.hpp>
#include <ringfuse/models/parameter_hook.hpp>
#include <ringfuse/models/skip_init.hpp>

namespace ringfuse::launch {
namespace {

optim::AccessTrace trace_model(Device& device, const RunConfig& config, const models::ModelKind& kind,
                               const models::Blueprint& plan) {
  using Stage = optim::AccessRecorder::Stage;
  optim::AccessRecorder recorder(config.precision.compute_type());
  std::unique_ptr<models::Model> model;
  {
    std::optional<models::SkipInit> skip_init;
    if (!kind.is_own) skip_init.emplace();
    const models::ParameterHook hook([&](Parameter& parameter) { recorder.add(parameter); });
    models::Initializer init(device, config.seed.generator(Seed::Use::weights));
    model = kind.build(init, plan);
  }
  if (!model || model->parameters().empty()) return recorder.finish({});  // The real build reports it.
  freeze_layers(*model, config.model, config.precision.compute_type());
  try {
    const Autocast autocast{config.precision.autocast()};
    const TrialBatch batch(device, kind, plan, config.precision, 1);
    recorder.enter(Stage::forward);
    const Variable loss = training_loss(kind, *model, batch.inputs, batch.labels, {}, training_pass(config.memory));
    recorder.enter(Stage::backward);
    loss.backward();
    recorder.enter(Stage::evaluation);
    const NoGrad no_grad;
    model->forward(batch.inputs, {});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a program's own model may need real values.
  }
  return recorder.finish({model->parameters().begin(), model->parameters().end()});
}

}  // namespace

comm::BucketOptions choose_buckets(const RunConfig& config, std::int64_t trained_values, bool are_sharded_on_cpu) {
  comm::BucketOptions buckets = config.comm.bucket_options(config.precision.compute_type());
  if (config.comm.fusion_mib) return buckets;
  buckets.bucket_bytes = comm::default_bucket_bytes(trained_values * size_of(buckets.wire));
  // Several buckets are in memory at once, and on a CPU larger ones are no faster.
  if (are_sharded_on_cpu) buckets.bucket_bytes = std::min<std::int64_t>(buckets.bucket_bytes, 4 << 20);
  return buckets;
}

models::Pass training_pass(const MemoryConfig& config) {
  return {.training = true, .recomputation = config.recomputes ? std::make_shared<Recomputation>() : nullptr};
}

std::shared_ptr<optim::ShardedParameters> shard_model(Device& device, const RunConfig& config, models::ModelKind& kind,
                                                      const models::Blueprint& plan, int rank, int ranks) {
  // A program's own model may keep tensors from this pass, so those must be real.
  const std::unique_ptr<Device> meta = make_meta_device(device.kind(), device.preferred_layout());
  optim::AccessTrace trace = trace_model(kind.is_own ? device : *meta, config, kind, plan);
  device.memory().empty_cache();
  std::int64_t values = 0;
  for (const optim::AccessTrace::TracedTensor& tensor : trace.tensors) values += element_count(tensor.spec.shape);
  const optim::ShardOptions options{config.memory.zero, rank, ranks, config.precision.compute_type(),
                                    choose_buckets(config, values, device.kind() == "cpu")};
  auto shards = std::make_shared<optim::ShardedParameters>(device, std::move(trace), options);
  kind.build = [&shards = *shards, build = kind.build](models::Initializer& init, const models::Blueprint& wanted) {
    const models::ParameterHook hook([&](Parameter& parameter) { shards.adopt(parameter); });
    shards.begin_building();
    std::unique_ptr<models::Model> model = build(init, wanted);
    shards.end_building();
    return model;
  };
  return shards;
}

}  // namespace ringfuse::launch
