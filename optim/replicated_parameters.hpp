#pragma once

#include <vector>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/parameter_store.hpp>

namespace ringfuse::optim {

/// Every rank has all weights, starting from rank 0's. As in DDP's Reducer, a hook on each parameter marks its gradient
/// ready for the all-reduce.
class ReplicatedParameters final : public ParameterStore {
 public:
  /// Collective. `parameters` are in forward order; frozen ones are left out. They and the engine must outlive it.
  ReplicatedParameters(comm::Engine& engine, std::vector<NamedParameter> parameters, const comm::BucketOptions& options,
                       DType compute_type, std::int64_t scalar_count);
  ~ReplicatedParameters() override;

  const std::vector<NamedParameter>& parameters() const override { return parameters_; }
  const comm::BucketPlan& plan() const override { return exchange_.plan(); }
  Tensor weights() const override { return flat_.weights(); }
  OwnPart own_part(std::size_t tensor) const override;
  FlatLayout layout() override { return flat_.layout(); }
  std::vector<Replica> replicas() const override;
  kernels::UpdateTarget target(const kernels::StepState* state) const override;
  const Tensor& scalars() const override { return exchange_.scalars(); }
  void backward(const Variable& loss, const Tensor& seed, bool is_last) override;
  void finish_gradients() override;
  void publish_weights(bool rounds) override;

 private:
  void mark_ready(std::size_t tensor);

  std::vector<NamedParameter> parameters_;
  comm::GradientExchange exchange_;
  FlatParameters flat_;
  bool is_reducing_ = false;
};

}  // namespace ringfuse::optim
