#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/layers/conv2d.hpp>
#include <ringfuse/models/layers/linear.hpp>
#include <ringfuse/models/layers/norm.hpp>
#include <ringfuse/models/resnet.hpp>

// He et al.'s residual networks, with torchvision's names. As there, a bottleneck strides in its 3x3 convolution, and a
// shortcut that changes the shape is a projection.

namespace ringfuse::models {
namespace {

using ops::Activation;

/// ImageNet's stem is a 7x7 convolution and pooling, each of stride 2.
enum class Stem : std::uint8_t { small_images, imagenet };

class ResidualBlock final : public Module {
 public:
  static constexpr std::int64_t expansion = 4;

  ResidualBlock(Initializer& init, std::int64_t inputs, std::int64_t outputs, std::int64_t stride, bool is_bottleneck) {
    const std::int64_t width = is_bottleneck ? outputs / expansion : outputs;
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
  ResNet(Initializer& init, const Blueprint& plan, const ResNetLayout& layout, Stem stem)
      : pools_(stem == Stem::imagenet),
        dropout_(plan.dropout),
        conv1_(add_layer<Conv2d>("conv1", init, plan.image.channels, layout.stem_channels, pools_ ? 7 : 3,
                                 Conv2d::BeforeBatchNorm{pools_ ? 2 : 1})),
        bn1_(add_layer<BatchNorm>("bn1", init, layout.stem_channels)) {
    std::int64_t channels = layout.stem_channels;
    for (std::size_t stage = 0; stage < layout.blocks.size(); ++stage) {
      for (std::int64_t block = 0; block < layout.blocks[stage]; ++block) {
        blocks_.push_back(&add_layer<ResidualBlock>(fmt::format("layer{}.{}", stage + 1, block), init, channels,
                                                    layout.channels[stage], stage > 0 && block == 0 ? 2 : 1,
                                                    layout.has_bottlenecks));
        channels = layout.channels[stage];
      }
    }
    fc_ = &add_layer<Linear>("fc", init, channels, plan.outputs());
  }

  Variable forward(const Tensor& input, Pass pass) override {
    Variable x = conv1_.forward(Variable(input));
    // Max pooling and ReLU commute, so pooling first leaves ReLU a quarter of the values.
    x = pools_ ? ops::pool_normalized(bn1_.defer(x, pass), {.size = 3, .stride = 2, .padding = 1}, Activation::relu)
               : bn1_.forward(x, pass, Activation::relu);
    for (const ResidualBlock* block : blocks_) x = pass.run_block(&ResidualBlock::forward, block, x);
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

/// A network of the paper, whose channels double with each stage.
struct StandardResNet {
  std::string_view name;
  bool has_bottlenecks;
  std::array<std::int64_t, 4> blocks;  ///< 0 for a stage that it lacks.
  std::int64_t weights;                ///< The parameter count at a width of 1, without the classifier.

  ResNetLayout layout(std::int64_t width) const {
    ResNetLayout scaled{has_bottlenecks, width};
    for (std::size_t stage = 0; stage < blocks.size() && blocks.at(stage) > 0; ++stage) {
      scaled.blocks.push_back(blocks.at(stage));
      scaled.channels.push_back((has_bottlenecks ? ResidualBlock::expansion * width : width) << stage);
    }
    return scaled;
  }

  Builder builder(Stem stem) const {
    return [*this, stem](Initializer& init, const Blueprint& plan) {
      check_parameter_count(plan, plan.size.width * (plan.size.width * weights + 32 * plan.outputs()));
      return std::make_unique<ResNet>(init, plan, layout(plan.size.width), stem);
    };
  }
};

constexpr std::array imagenet_resnets{
    StandardResNet{"resnet18", false, {2, 2, 2, 2}, 2700}, StandardResNet{"resnet34", false, {3, 4, 6, 3}, 5200},
    StandardResNet{"resnet50", true, {3, 4, 6, 3}, 5700}, StandardResNet{"resnet101", true, {3, 4, 23, 3}, 10400},
    StandardResNet{"resnet152", true, {3, 8, 36, 3}, 14200}};

ModelSize resnet_size_in_file(const ShapeInFile& shape_of) {
  const Shape stem = shape_of("conv1.weight");
  return {.width = stem.empty() ? 0 : stem[0]};
}

Builder resnet_builder_for_file(const ShapeInFile& shape_of) {
  return [layout = resnet_layout_in(shape_of)](Initializer& init, const Blueprint& plan) {
    const std::int64_t narrowest = layout.has_bottlenecks ? ResidualBlock::expansion : 1;
    if (layout.stem_channels == 0 || layout.blocks.empty() || std::ranges::min(layout.channels) < narrowest)
      throw InputError("--init does not have the stem and the stages of a ResNet. Pass the --model of these weights");
    // The shapes are not yet checked, so a damaged file could ask for any size.
    double weights = 0;
    for (std::size_t stage = 0; stage < layout.blocks.size(); ++stage) {
      const auto channels = static_cast<double>(layout.channels[stage]);
      weights += static_cast<double>(layout.blocks[stage]) * channels * channels * (layout.has_bottlenecks ? 1 : 18);
    }
    check_parameter_count(plan, static_cast<std::int64_t>(std::min(weights, 1e18)));
    return std::make_unique<ResNet>(init, plan, layout, Stem::imagenet);
  };
}

ModelKind standard_resnet(std::string_view name) {
  const StandardResNet& network = *std::ranges::find(imagenet_resnets, name, &StandardResNet::name);
  ModelKind kind;
  kind.name = name;
  kind.summary = network.has_bottlenecks ? "as in torchvision and timm (v1.5)" : "as in torchvision and timm";
  kind.build = network.builder(Stem::imagenet);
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
  kind.family = &resnet_family();
  return kind;
}

}  // namespace

ResNetLayout resnet_layout_in(const ShapeInFile& shape_of) {
  const auto filters = [&](const std::string& layer) {
    const Shape shape = shape_of(layer + ".weight");
    return shape.empty() ? 0 : shape[0];
  };
  ResNetLayout layout{filters("layer1.0.conv3") > 0, filters("conv1")};
  const auto outputs = [&](std::size_t stage, std::int64_t block) {
    return filters(fmt::format("layer{}.{}.conv{}", stage + 1, block, layout.has_bottlenecks ? 3 : 2));
  };
  for (std::size_t stage = 0; outputs(stage, 0) > 0; ++stage) {
    layout.channels.push_back(outputs(stage, 0));
    std::int64_t& blocks = layout.blocks.emplace_back(1);
    while (outputs(stage, blocks) > 0) ++blocks;
  }
  return layout;
}

std::string_view resnet_name_for(const ResNetLayout& layout) {
  for (const StandardResNet& network : imagenet_resnets) {
    if (network.layout(layout.stem_channels) == layout) return network.name;
  }
  return "resnet";
}

ModelKind resnet20() {
  return {.name = "resnet20",
          .summary = "the residual network for small images, with three stages",
          .build = StandardResNet{"resnet20", false, {3, 3, 3}, 1050}.builder(Stem::small_images),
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

ModelKind resnet18() { return standard_resnet("resnet18"); }
ModelKind resnet34() { return standard_resnet("resnet34"); }
ModelKind resnet50() { return standard_resnet("resnet50"); }
ModelKind resnet101() { return standard_resnet("resnet101"); }
ModelKind resnet152() { return standard_resnet("resnet152"); }

ModelKind resnet() {
  ModelKind kind = resnet50();
  kind.name = "resnet";
  kind.summary = "a ResNet with the stages of --init, whatever their depths and widths";
  kind.builder_for_file = resnet_builder_for_file;
  return kind;
}

}  // namespace ringfuse::models
