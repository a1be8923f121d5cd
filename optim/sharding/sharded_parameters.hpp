#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <ringfuse/core/parameter_source.hpp>
#include <ringfuse/optim/parameter_store.hpp>
#include <ringfuse/optim/sharding/shard_transfers.hpp>

namespace ringfuse::optim {

/// A model's parameters under ZeRO (Rajbhandari et al., 2020). It takes each over as the model creates it, so no rank
/// ever holds them all in fp32. Ops get the weights when they read them, whatever the model.
///
///     ShardedParameters shards(device, trace, options);
///     shards.begin_building();  // Then build the model, and pass each new parameter to `adopt`.
///     shards.end_building();
///     DistributedOptimizer optimizer(engine, parameters, rule, distributed, &shards);
///
/// Until it is connected, ops read noise in place of all but the vectors, which is enough to try a model out. Gradients
/// are discarded, and so is what the model assigns once it has read noise.
class ShardedParameters final : public ParameterStore, private ParameterSource {
 public:
  ShardedParameters(Device& device, AccessTrace trace, const ShardOptions& options);

  /// A model that is built later replaces the earlier one.
  void begin_building();
  void adopt(Parameter& parameter);
  void end_building();

  /// Runs code that assigns the first weights, which are kept even if the model has read noise.
  void load(const std::function<void()>& assign_weights);

  /// Collective; DistributedOptimizer calls it. The engine must outlive this object. Without one nothing is sent.
  ParameterStore& connect(comm::Engine* engine, const std::vector<NamedParameter>& parameters,
                          std::int64_t scalar_count);

  /// Collective. At stage 3, a rank's passes need the others. So call this before any other collective that follows a
  /// pass which the ranks may not have run alike. It serves their passes until all have called it.
  void join();

  /// Collective. Runs passes outside training, of which each rank may have any number, and joins even after an error.
  void run_and_join(const std::function<void()>& passes);

  const ShardPlan& shard_plan() const { return plan_; }

  /// This rank's shard of the fp32 weights, the frozen ones included.
  const Tensor& master() const { return weights_.master(); }

  // The bytes that a rank keeps between steps.
  std::int64_t weight_bytes() const { return weights_.bytes(); }
  std::int64_t gradient_bytes() const { return link_->gradients.bytes(); }

  const std::vector<NamedParameter>& parameters() const override { return trained_; }
  const comm::BucketPlan& plan() const override { return plan_.trained(); }
  Tensor weights() const override { return master().rows({0, plan().size() / plan_.options().ranks}); }
  OwnPart own_part(std::size_t tensor) const override { return plan_.own_part(tensor); }
  FlatLayout layout() override;
  std::vector<Replica> replicas() const override;
  kernels::UpdateTarget target(const kernels::StepState* state) const override;
  const Tensor& scalars() const override { return link_->gradients.scalars(); }
  void backward(const Variable& loss, const Tensor& seed, bool is_last) override;
  void finish_gradients() override;
  void publish_weights(bool rounds) override;
  void wait_for_transfers() override { link_->queue.wait_for_all(); }

 private:
  /// The parts that need the other ranks.
  struct Link {
    Link(ShardedParameters& owner, comm::Engine* engine, std::int64_t scalar_count);

    comm::CollectiveQueue queue;
    ShardedGradients gradients;
    ShardTransfers transfers;
  };

  const Tensor& value(std::size_t index) override;
  Tensor value_as(std::size_t index, DType type) override;
  Tensor half_value(std::size_t index) override;
  void assign(std::size_t index, const Tensor& value) override;
  Tensor gradient(std::size_t index) override;

  void take_over(Parameter& parameter, std::size_t traced);
  void fetch(std::size_t tensor);
  void fill_with_noise(std::size_t bucket);

  Device& device_;
  AccessTrace trace_;
  ShardPlan plan_;
  TransferOrder order_;
  ShardedWeights weights_;

  std::size_t adopted_ = 0;
  std::vector<std::pair<Parameter*, std::size_t>> read_while_building_;
  RecentBuckets with_noise_;
  bool has_read_noise_ = false;
  bool is_loading_ = false;
  Tensor discarded_gradients_;

  std::vector<NamedParameter> trained_;
  comm::Engine* engine_ = nullptr;
  std::unique_ptr<Link> link_;
  Tensor segments_;
  std::vector<std::int64_t> arrivals_;  ///< For each bucket that stays, the number of its latest all-gather.
  bool is_last_backward_ = false;
  bool has_stepped_ = false;
};

}  // namespace ringfuse::optim
