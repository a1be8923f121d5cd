#include <algorithm>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/meta_device.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/setup/memory_estimate.hpp>
#include <ringfuse/launch/setup/model.hpp>
#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/launch/setup/sharding.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>
#include <ringfuse/launch/setup/trial_batch.hpp>
#include <ringfuse/models/skip_init.hpp>
#include <ringfuse/optim/flat_parameters.hpp>

namespace ringfuse::launch {
namespace {

/// What a training process has beyond one that has only opened the data: MPI, the kernels' code, and their workspaces.
constexpr std::int64_t cpu_runtime_bytes = std::int64_t{19} << 20;

/// An allowance for the CUDA context, the workspaces of cuBLAS and cuDNN, and NCCL's buffers.
constexpr std::int64_t gpu_runtime_bytes = std::int64_t{1536} << 20;

/// The loader's batches on the device.
constexpr std::int64_t batches_in_flight = 3;

/// A model on the meta device, with the buffers that its optimizer would give it.
class DryRun {
 public:
  DryRun(Device& meta, const RunConfig& config, models::ModelKind kind, const models::Blueprint& plan,
         const models::Recipe& recipe, int ranks)
      : optimizer_(make_optimizer(Hyperparameters(config.optimizer, recipe))) {
    const models::SkipInit skip_init;
    if (config.memory.stage_on(ranks) > 0) shards_ = shard_model(meta, config, kind, plan, 0, ranks);
    models::Initializer init(meta, Random(0));
    model_ = kind.build(init, plan);
    if (!model_ || model_->parameters().empty())
      throw InputError("the model has no parameters. Make them with add_layer");
    freeze_layers(*model_, config.model, config.precision.compute_type());
    const std::vector<NamedParameter> all(model_->parameters().begin(), model_->parameters().end());
    shards_ ? shard(all) : replicate(all, config.precision.compute_type());
    for (const NamedParameter& each : all) sizes_.parameters += each.parameter->size();
    for (const optim::Optimizer::Slot& slot : optimizer_->slots()) sizes_.optimizer += slot.values.bytes();
  }

  models::Model& model() const { return *model_; }

  /// The parameter count, and the kinds that last from step to step.
  const MemoryEstimate& sizes() const { return sizes_; }

  void backward(const Variable& loss, bool is_last) const {
    const Tensor seed = Tensor::empty(model_->device(), {});
    shards_ ? shards_->backward(loss, seed, is_last) : loss.backward(seed);
  }

  void step() const {
    for (const NamedParameter& each : model_->parameters()) {
      if (!shards_) each.parameter->clear_gradient();
    }
    if (!shards_) return;
    shards_->finish_gradients();
    shards_->publish_weights(/*rounds=*/false);
  }

 private:
  void shard(const std::vector<NamedParameter>& all) {
    shards_->connect(nullptr, all, 1);
    optimizer_->prepare(shards_->weights(), shards_->layout());
    shards_->publish_weights(/*rounds=*/false);
    sizes_.weights = shards_->weight_bytes();
    sizes_.gradients = shards_->gradient_bytes();
  }

  void replicate(const std::vector<NamedParameter>& all, DType compute_type) {
    std::vector<NamedParameter> trained = all;
    std::erase_if(trained, [](const NamedParameter& each) { return each.parameter->is_frozen(); });
    std::vector<comm::TensorSpec> tensors;
    tensors.reserve(trained.size());
    for (const auto& [name, parameter] : trained) tensors.push_back({name, parameter->shape()});
    const comm::BucketPlan plan(tensors, {});
    const Tensor gradients = Tensor::empty(model_->device(), {plan.size()});
    const optim::FlatParameters flat(trained, plan, gradients, compute_type);
    optimizer_->prepare(flat.weights(), flat.layout());
    sizes_.gradients = gradients.bytes();
    for (const NamedParameter& each : all) sizes_.weights += each.parameter->bytes();
  }

  std::unique_ptr<optim::Optimizer> optimizer_;
  std::shared_ptr<optim::ShardedParameters> shards_;
  std::unique_ptr<models::Model> model_;
  MemoryEstimate sizes_;
};

}  // namespace

MemoryEstimator::MemoryEstimator(const RunConfig& config, const Workload& workload, bool is_on_gpu, int ranks)
    : config_(config),
      kind_(*workload.kind),
      plan_(workload.blueprint),
      recipe_(choose_recipe(config, workload, 1)),
      meta_(is_on_gpu ? make_meta_device("cuda", gpu_layout) : make_meta_device("cpu", PreferredLayout())),
      is_on_gpu_(is_on_gpu),
      validates_(workload.data.held_out != nullptr),
      settings_{ranks, config.memory.zero, config.memory.recomputes, config.loop.accumulate},
      global_batch_(config.loop.global_batch_on(ranks, kind_.recipe)),
      resident_bytes_(process_bytes("VmRSS")) {
  kind_.build = workload.build;
  if (workload.data.training) global_batch_ = std::min(global_batch_, workload.data.training->size());
}

MemoryEstimate MemoryEstimator::estimate(const MemorySettings& settings) const {
  RunConfig config = config_;
  config.model.kind = &kind_;
  config.memory.zero = settings.zero;
  config.memory.recomputes = settings.recomputes;
  meta_->memory().empty_cache();
  const DryRun run(*meta_, config, kind_, plan_, recipe_, settings.ranks);
  const std::int64_t samples = batch_on(settings.ranks);
  const TrialBatch batch(*meta_, kind_, plan_, config.precision, samples);
  meta_->memory().empty_cache();
  const std::int64_t held_before = meta_->memory().usage().held;

  // The pool holds more than is ever in use at once, and only a second step shows how much.
  const Autocast autocast{config.precision.autocast()};
  const std::int64_t parts = std::min(settings.accumulate, samples);
  const Range rows{0, divide_up(samples, parts)};
  for (int step = 0; step < 2; ++step) {
    for (std::int64_t left = std::min<std::int64_t>(parts, 2); left > 0; --left) {
      run.backward(training_loss(kind_, run.model(), batch.inputs.rows(rows), batch.labels.rows(rows), {},
                                 training_pass(config.memory)),
                   left == 1);
    }
    run.step();
  }
  if (validates_) {
    const NoGrad no_grad;
    run.model().forward(batch.inputs.rows(rows), {});
  }

  MemoryEstimate sizes = run.sizes();
  sizes.activations = meta_->memory().usage().held - held_before;
  for (const NamedParameter& each : run.model().parameters()) {  // A save has one whole tensor in host memory.
    if (!is_on_gpu_) sizes.activations = std::max(sizes.activations, each.parameter->size() * size_of(DType::fp32));
  }
  if (!is_on_gpu_ && !config.checkpoint.is_off && config.memory.stage_on(settings.ranks) == 0)
    sizes.checkpoint = sizes.parameters * size_of(DType::fp32) + sizes.optimizer;
  sizes.program = (is_on_gpu_ ? gpu_runtime_bytes : resident_bytes_ + cpu_runtime_bytes) +
                  batches_in_flight * (batch.inputs.bytes() + batch.labels.bytes());
  return sizes;
}

}  // namespace ringfuse::launch
