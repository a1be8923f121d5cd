#include <cmath>

#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace ringfuse::models {
namespace {

class Mlp final : public Model {
 public:
  Mlp(Initializer& init, const Blueprint& plan)
      : fc1_(add_layer<Linear>("fc1", init, plan.image.channels * plan.image.height * plan.image.width, width,
                               ops::Activation::relu)),
        fc2_(add_layer<Linear>("fc2", init, width, width, ops::Activation::relu)),
        fc3_(add_layer<Linear>("fc3", init, width, plan.outputs())),
        dropout_(plan.dropout) {
    if (plan.targets == 0) return;
    // With biases of zero every ReLU bends at the inputs' mean, and a curve of a few inputs is learnt far more slowly.
    const auto inputs = static_cast<float>(plan.image.channels * plan.image.height * plan.image.width);
    fc1_.parameters().back().parameter->assign(init.uniform({width}, std::sqrt(6 / inputs)));
  }

  Variable forward(const Tensor& input, Pass pass) override {
    const Variable features = fc2_.forward(fc1_.forward(ops::flatten(Variable(input))));
    return fc3_.forward(ops::dropout(features, pass.dropout(dropout_)));
  }

 private:
  static constexpr std::int64_t width = 1024;

  Linear& fc1_;
  Linear& fc2_;
  Linear& fc3_;
  float dropout_;
};

std::unique_ptr<Model> build_mlp(Initializer& init, const Blueprint& plan) { return std::make_unique<Mlp>(init, plan); }

}  // namespace

ModelKind mlp() {
  return {.name = "mlp",
          .summary = "two hidden layers of 1,024 units",
          .build = build_mlp,
          .classifier = {"fc3"},
          .recipe = {.global_batch = 256,
                     .epochs = 5,
                     .learning_rate = 0.1,
                     .momentum = 0.9,
                     .weight_decay = 1e-4,
                     .warmup_fraction = 0.1,
                     .schedule = "linear"},
          .takes_features = true};
}

}  // namespace ringfuse::models
