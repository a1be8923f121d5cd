#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/pooling.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/layers/conv.hpp>
#include <ringfuse/models/layers/norm.hpp>

// A U-Net for fields with one to three spatial axes. Group norm sees one sample at a time, so the result is the same on
// any number of ranks.

namespace ringfuse::models {
namespace {

/// Twice a convolution of size 3, group norm and SiLU.
class UnetBlock final : public Module {
 public:
  UnetBlock(Initializer& init, std::size_t axes, std::int64_t channels, std::int64_t width) {
    const std::int64_t groups = width % 2 == 0 ? std::gcd(width / 2, 8) : 1;
    const ops::GroupNormOptions silu{.activation = ops::GroupNormOptions::Activation::silu};
    for (const std::string number : {"1", "2"}) {
      convs_.push_back(&add_layer<Conv>("conv" + number, init, std::exchange(channels, width), width, Shape(axes, 3),
                                        ops::ConvOptions{.padding = 1}, /*bias=*/false));
      norms_.push_back(&add_layer<GroupNorm>("norm" + number, init, groups, width, silu));
    }
  }

  Variable forward(Variable x, const Pass& /*pass*/) const {
    for (std::size_t i = 0; i < convs_.size(); ++i) x = norms_[i]->forward(convs_[i]->forward(x));
    return x;
  }

 private:
  std::vector<Conv*> convs_;
  std::vector<GroupNorm*> norms_;
};

class Unet final : public Model {
 public:
  Unet(Initializer& init, const Blueprint& plan) {
    const std::size_t axes = plan.input.size() - 1;
    std::int64_t width = plan.size.width;
    stem_ = &add_layer<Conv>("stem", init, plan.input.back(), width, Shape(axes, 3), ops::ConvOptions{.padding = 1});
    down_.push_back(&add_layer<UnetBlock>("down.0", init, axes, width, width));
    for (std::int64_t level = 1; level <= plan.size.depth; ++level, width *= 2)
      down_.push_back(&add_layer<UnetBlock>(fmt::format("down.{}", level), init, axes, width, 2 * width));
    for (std::int64_t step = 0; step < plan.size.depth; ++step, width /= 2) {
      upsample_.push_back(&add_layer<ConvTranspose>(fmt::format("upsample.{}", step), init, width, width / 2,
                                                    Shape(axes, 2), ops::ConvTransposeOptions{.stride = 2}));
      up_.push_back(&add_layer<UnetBlock>(fmt::format("up.{}", step), init, axes, width, width / 2));
    }
    head_ = &add_layer<Conv>("head", init, width, plan.output.back(), Shape(axes, 1));
  }

  Variable forward(const Tensor& input, Pass pass) override {
    const Variable features = stem_->forward(Variable(input));
    Variable x = pass.run_block(&UnetBlock::forward, down_[0], features);
    std::vector<Variable> skips;
    for (std::size_t level = 1; level < down_.size(); ++level) {
      skips.push_back(x);
      x = pass.run_block(&UnetBlock::forward, down_[level], ops::max_pool(x, {.kernel_size = 2, .ceil_mode = true}));
    }
    for (std::size_t step = 0; step < up_.size(); ++step, skips.pop_back()) {
      x = upsample_[step]->forward(x);
      // Pooling rounded odd lengths up, so those come back one too long.
      const Shape& shape = skips.back().shape();
      for (std::int64_t axis = 1; axis + 1 < std::ssize(shape); ++axis) x = ops::slice(x, axis, 0, shape[axis]);
      x = ops::cat({skips.back(), x}, -1);
      x = pass.run_block(&UnetBlock::forward, up_[step], x);
    }
    // The norms remove a sample's level and amplitude. This path around them keeps both.
    return head_->forward(ops::add(x, features));
  }

 private:
  Conv* stem_;
  std::vector<UnetBlock*> down_;
  std::vector<ConvTranspose*> upsample_;
  std::vector<UnetBlock*> up_;
  Conv* head_;
};

std::unique_ptr<Model> build_unet(Initializer& init, const Blueprint& plan) {
  const Shape& input = plan.input;
  if (input.size() < 2 || input.size() > 4 || plan.output.size() != input.size() ||
      !std::equal(input.begin(), input.end() - 1, plan.output.begin())) {
    throw InputError(fmt::format(
        "unet maps fields to fields on the same grid of 1 to 3 axes, but the inputs are {} and the targets {}. Name "
        "such datasets of an HDF5 or NetCDF file with --inputs and --targets, or use another --model",
        to_string(input), plan.output.empty() ? "are not fields" : to_string(plan.output)));
  }
  // A third of the weights are those of the widest convolution.
  const double widest = static_cast<double>(plan.size.width) * std::exp2(plan.size.depth);
  check_parameter_count(plan, std::llround(std::min(std::pow(3, input.size()) * widest * widest, 1e18)));
  return std::make_unique<Unet>(init, plan);
}

ModelSize unet_size_in_file(const ShapeInFile& shape_of) {
  const Shape stem = shape_of("stem.weight");
  ModelSize size{.width = stem.empty() ? 0 : stem[0]};
  while (!shape_of(fmt::format("upsample.{}.weight", size.depth)).empty()) ++size.depth;
  return size;
}

}  // namespace

ModelKind unet() {
  return {.name = "unet",
          .summary = "a U-Net from fields to fields, in 1 to 3 dimensions",
          .build = build_unet,
          .classifier = {"head"},
          .usual = {.classes = 0,
                    .size = {.depth = 3, .width = 16},
                    .input = {64, 64, 3},
                    .targets = std::int64_t{64} * 64 * 3,
                    .output = {64, 64, 3}},
          .size_in_file = unet_size_in_file,
          .synthetic_held_out = 128,
          .recipe = {.global_batch = 16,
                     .epochs = 20,
                     .optimizer = "adamw",
                     .learning_rate = 2e-3,
                     .weight_decay = 0.01,
                     .clip_norm = 1,
                     .warmup_fraction = 0.05,
                     .schedule = "cosine"},
          .maps_fields = true};
}

}  // namespace ringfuse::models
