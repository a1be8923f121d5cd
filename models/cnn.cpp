#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/layers/conv2d.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace ringfuse::models {
namespace {

class Cnn final : public Model {
 public:
  Cnn(Initializer& init, const Blueprint& plan)
      : conv1_(add_layer<Conv2d>("conv1", init, plan.image.channels, 32, 3, ops::Conv2dOptions{.padding = 1})),
        conv2_(add_layer<Conv2d>("conv2", init, 32, 64, 3, ops::Conv2dOptions{.padding = 1})),
        fc1_(add_layer<Linear>("fc1", init, 64 * (plan.image.height / 4) * (plan.image.width / 4), 128,
                               ops::Activation::relu)),
        fc2_(add_layer<Linear>("fc2", init, 128, plan.outputs())),
        dropout_(plan.dropout) {}

  Variable forward(const Tensor& input, Pass pass) override {
    const Variable features = relu_and_pool(conv2_.forward(relu_and_pool(conv1_.forward(Variable(input)))));
    return fc2_.forward(ops::dropout(fc1_.forward(ops::flatten_images(features)), pass.dropout(dropout_)));
  }

 private:
  static Variable relu_and_pool(const Variable& x) {
    return ops::max_pool2d(x, {.size = 2, .stride = 2}, ops::Activation::relu);
  }

  Conv2d& conv1_;
  Conv2d& conv2_;
  Linear& fc1_;
  Linear& fc2_;
  float dropout_;
};

std::unique_ptr<Model> build_cnn(Initializer& init, const Blueprint& plan) {
  if (plan.image.height < 4 || plan.image.width < 4) {
    throw InputError(
        fmt::format("cnn needs images of at least 4x4 pixels, but these are {}x{}. Use --model mlp for them",
                    plan.image.height, plan.image.width));
  }
  return std::make_unique<Cnn>(init, plan);
}

}  // namespace

ModelKind cnn() {
  return {.name = "cnn",
          .summary = "two 3x3 convolutions with pooling, then 128 hidden units",
          .build = build_cnn,
          .classifier = {"fc2"},
          .recipe = {.global_batch = 128,
                     .epochs = 3,
                     .learning_rate = 0.1,
                     .momentum = 0.9,
                     .weight_decay = 1e-4,
                     .clip_norm = 2,
                     .warmup_fraction = 0.1,
                     .schedule = "linear"}};
}

}  // namespace ringfuse::models
