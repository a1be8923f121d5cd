#pragma once

#include <ringfuse/optim/optimizer.hpp>

namespace ringfuse::optim {

/// PyTorch's SGD with momentum. Weight decay applies to tensors of two or more dimensions.
class Sgd final : public Optimizer {
 public:
  struct Options {
    float momentum = 0;
    float weight_decay = 0;
  };

  explicit Sgd(Options options) : options_(options) {}

  void prepare(const Tensor& weights) override;
  void update(const kernels::UpdateTarget& target, float learning_rate) override;

 private:
  Options options_;
  Tensor velocities_;
};

}  // namespace ringfuse::optim
