#pragma once

#include <ringfuse/optim/optimizer.hpp>
#include <ringfuse/optim/trust_ratios.hpp>

namespace ringfuse::optim {

/// PyTorch's AdamW, and LAMB (You et al., 2020), which rescales each tensor's AdamW step. A step that is skipped, or
/// that leaves a tensor unused, does not count in its bias correction.
class Adam final : public Optimizer {
 public:
  struct Options {
    double beta1 = 0.9;
    double beta2 = 0.999;
    float epsilon = 1e-8F;
    float weight_decay = 0;
    bool is_lamb = false;
  };

  explicit Adam(Options options) : options_(options) {}

  void prepare(const Tensor& weights, const FlatLayout& layout) override;
  void update(const kernels::UpdateTarget& target, float learning_rate) override;
  std::vector<Slot> slots() const override;

 private:
  Options options_;
  Tensor means_;
  Tensor squares_;
  /// A kernels::BiasCorrection for each tensor.
  Tensor corrections_;
  TrustRatios trust_;
};

}  // namespace ringfuse::optim
