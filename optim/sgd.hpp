#pragma once

#include <ringfuse/optim/optimizer.hpp>
#include <ringfuse/optim/trust_ratios.hpp>

namespace ringfuse::optim {

/// PyTorch's SGD with momentum, and LARS (You et al., 2017), which scales what goes into that momentum.
class Sgd final : public Optimizer {
 public:
  struct Options {
    float momentum = 0;
    float weight_decay = 0;
    bool nesterov = false;
    float trust_coefficient = 0;  ///< Above 0 for LARS.
  };

  explicit Sgd(Options options) : options_(options) {}

  void prepare(const Tensor& weights, const FlatLayout& layout) override;
  void update(const kernels::UpdateTarget& target, float learning_rate) override;
  std::vector<Slot> slots() const override { return {{"momentum_buffer", velocities_}}; }

 private:
  Options options_;
  Tensor velocities_;
  TrustRatios trust_;
};

}  // namespace ringfuse::optim
