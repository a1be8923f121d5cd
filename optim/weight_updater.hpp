#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <ringfuse/optim/optimizer.hpp>
#include <ringfuse/optim/parameter_store.hpp>

namespace ringfuse::optim {

/// One parameter's view of one of the optimizer's slots. Only `step` writes to it.
struct ParameterState : Optimizer::Slot {
  NamedParameter owner;
  Range elements;  ///< Those of the whole tensor that `values` has.
};

/// Owns the Optimizer, and has it update a store's master weights.
class WeightUpdater {
 public:
  /// Collective. Allocates the optimizer's state. The store must outlive it. Without `keeps_master_weights`, the
  /// weights are rounded to the compute type, now and after each update.
  WeightUpdater(ParameterStore& store, std::unique_ptr<Optimizer> optimizer, bool keeps_master_weights);

  /// Collective. Queues the update. It unscales and clips the gradient as it reads it, and does nothing in a skipped
  /// step.
  void step(const kernels::UpdateTarget& target, float learning_rate);

  std::vector<Optimizer::Slot> slots() const { return optimizer_->slots(); }
  std::vector<ParameterState> state() const;
  std::int64_t state_bytes() const;

 private:
  ParameterStore& store_;
  std::unique_ptr<Optimizer> optimizer_;
  bool keeps_master_weights_;
};

}  // namespace ringfuse::optim
