#include <fmt/format.h>

#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/layers/conv2d.hpp>
#include <ringfuse/models/layers/linear.hpp>
#include <ringfuse/models/layers/norm.hpp>

// He et al.'s residual networks, with torchvision's names. As there, a bottleneck strides in its 3x3 convolution, and a
// shortcut that changes the shape is a projection.

namespace ringfuse::models {
namespace {

using ops::Activation;

struct ResNetLayout {
  bool has_imagenet_stem;  ///< ImageNet's stem: a 7x7 convolution and pooling, each of stride 2.
  bool has_bottlenecks;
  std::vector<int> blocks;  ///< The number of blocks in each stage.
};

class ResidualBlock final : public Module {
 public:
  static constexpr std::int64_t expansion = 4;

  ResidualBlock(Initializer& init, std::int64_t inputs, std::int64_t width, std::int64_t stride, bool is_bottleneck) {
    const std::int64_t outputs = is_bottleneck ? expansion * width : width;
    const auto add = [&](std::int64_t from, std::int64_t to, std::int64_t size, std::int64_t step) {
      const std::size_t number = path_.size() + 1;
      path_.push_back(
          {&add_layer<Conv2d>(fmt::format("conv{}", number), init, from, to, size, Conv2d::BeforeBatchNorm{step}),
           &add_layer<BatchNorm>(fmt::format("bn{}", number), init, to)});
    };
    if (is_bottleneck) add(inputs, width, 1, 1);
    add(is_bottleneck ? width : inputs, width, 3, stride);
    add(width, outputs, is_bottleneck ? 1 : 3, 1);
    if (stride == 1 && inputs == outputs) return;
    projection_ = {&add_layer<Conv2d>("downsample.0", init, inputs, outputs, 1, Conv2d::BeforeBatchNorm{stride}),
                   &add_layer<BatchNorm>("downsample.1", init, outputs)};
  }

  Variable forward(const Variable& input, const Pass& pass) const {
    Variable x = input;
    for (std::size_t i = 0; i + 1 < path_.size(); ++i)
      x = path_[i].norm->forward(path_[i].conv->forward(x), pass, Activation::relu);
    const ops::DeferredBatchNorm shortcut = projection_.conv != nullptr
                                                ? projection_.norm->defer(projection_.conv->forward(input), pass)
                                                : ops::DeferredBatchNorm{input};
    return path_.back().norm->forward_onto(shortcut, path_.back().conv->forward(x), pass, Activation::relu);
  }

 private:
  struct Unit {
    Conv2d* conv = nullptr;
    BatchNorm* norm = nullptr;
  };

  std::vector<Unit> path_;
  Unit projection_;
};

class ResNet final : public Model {
 public:
  ResNet(Initializer& init, const Blueprint& plan, const ResNetLayout& layout)
      : pools_(layout.has_imagenet_stem),
        dropout_(plan.dropout),
        conv1_(add_layer<Conv2d>("conv1", init, plan.image.channels, plan.size.width, pools_ ? 7 : 3,
                                 Conv2d::BeforeBatchNorm{pools_ ? 2 : 1})),
        bn1_(add_layer<BatchNorm>("bn1", init, plan.size.width)) {
    std::int64_t channels = plan.size.width;
    for (std::size_t stage = 0; stage < layout.blocks.size(); ++stage) {
      const std::int64_t width = plan.size.width << stage;
      for (int block = 0; block < layout.blocks[stage]; ++block) {
        blocks_.push_back(&add_layer<ResidualBlock>(fmt::format("layer{}.{}", stage + 1, block), init, channels, width,
                                                    stage > 0 && block == 0 ? 2 : 1, layout.has_bottlenecks));
        channels = layout.has_bottlenecks ? ResidualBlock::expansion * width : width;
      }
    }
    fc_ = &add_layer<Linear>("fc", init, channels, plan.outputs());
  }

  Variable forward(const Tensor& input, Pass pass) override {
    Variable x = conv1_.forward(Variable(input));
    // Max pooling and ReLU commute, so pooling first leaves ReLU a quarter of the values.
    x = pools_ ? ops::pool_normalized(bn1_.defer(x, pass), {.size = 3, .stride = 2, .padding = 1}, Activation::relu)
               : bn1_.forward(x, pass, Activation::relu);
    for (const ResidualBlock* block : blocks_) x = block->forward(x, pass);
    return fc_->forward(ops::dropout(ops::mean_pool2d(x), pass.dropout(dropout_)));
  }

 private:
  bool pools_;
  float dropout_;
  Conv2d& conv1_;
  BatchNorm& bn1_;
  std::vector<ResidualBlock*> blocks_;
  Linear* fc_ = nullptr;
};

/// `weights` is the parameter count at a width of 1, without the classifier.
std::unique_ptr<Model> build_resnet(Initializer& init, const Blueprint& plan, const ResNetLayout& layout,
                                    std::int64_t weights) {
  check_parameter_count(plan, plan.size.width * (plan.size.width * weights + 32 * plan.outputs()));
  return std::make_unique<ResNet>(init, plan, layout);
}

ModelSize resnet_size_in_file(const ShapeInFile& shape_of) {
  const Shape stem = shape_of("conv1.weight");
  return {.width = stem.empty() ? 0 : stem[0]};
}

ModelKind for_imagenet(ModelKind kind) {
  kind.classifier = {"fc"};
  kind.usual = {{224, 224, 3}, 1000, {.width = 64}};
  kind.size_in_file = resnet_size_in_file;
  kind.synthetic_held_out = 32;
  kind.recipe = {.global_batch = 256,
                 .epochs = 90,
                 .learning_rate = 0.1,
                 .weight_decay = 1e-4,
                 .warmup_fraction = 0.05,
                 .schedule = "cosine"};
  return kind;
}

}  // namespace

ModelKind resnet20() {
  return {.name = "resnet20",
          .summary = "the residual network for small images, with three stages",
          .build =
              [](Initializer& init, const Blueprint& plan) {
                return build_resnet(init, plan, {false, false, {3, 3, 3}}, 1050);
              },
          .classifier = {"fc"},
          .usual = {.size = {.width = 16}},
          .size_in_file = resnet_size_in_file,
          .synthetic_held_out = 256,
          .recipe = {.global_batch = 128,
                     .epochs = 4,
                     .learning_rate = 0.1,
                     .weight_decay = 5e-4,
                     .warmup_fraction = 0.15,
                     .schedule = "linear"}};
}

ModelKind resnet18() {
  return for_imagenet({.name = "resnet18",
                       .summary = "as in torchvision and timm",
                       .build = [](Initializer& init, const Blueprint& plan) {
                         return build_resnet(init, plan, {true, false, {2, 2, 2, 2}}, 2700);
                       }});
}

ModelKind resnet50() {
  return for_imagenet({.name = "resnet50",
                       .summary = "as in torchvision and timm (v1.5)",
                       .build = [](Initializer& init, const Blueprint& plan) {
                         return build_resnet(init, plan, {true, true, {3, 4, 6, 3}}, 5700);
                       }});
}

}  // namespace ringfuse::models
