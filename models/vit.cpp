#include <string>
#include <vector>

#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/layers/conv2d.hpp>
#include <ringfuse/models/layers/linear.hpp>
#include <ringfuse/models/layers/norm.hpp>
#include <ringfuse/models/residual.hpp>
#include <ringfuse/models/vit.hpp>

// The vision transformer, as transformers' ViTForImageClassification and with the names in its files. families/vit.cpp
// reads and writes its config.

namespace ringfuse::models {
namespace {

constexpr float vit_deviation = 0.02F;

class VitLayer final : public Module {
 public:
  VitLayer(Initializer& init, const VitConfig& c)
      : config_(c),
        attention_norm_(add_layer<LayerNorm>("layernorm_before", init, c.width, c.eps)),
        query_(add_linear("attention.attention.query", init, c.width, c.width, c.qkv_bias)),
        key_(add_linear("attention.attention.key", init, c.width, c.width, c.qkv_bias)),
        value_(add_linear("attention.attention.value", init, c.width, c.width, c.qkv_bias)),
        output_(add_linear("attention.output.dense", init, c.width, c.width)),
        mlp_norm_(add_layer<LayerNorm>("layernorm_after", init, c.width, c.eps)),
        widen_(add_linear("intermediate.dense", init, c.width, c.mlp_width)),
        narrow_(add_linear("output.dense", init, c.mlp_width, c.width)) {}

  /// The last layer goes on with the class token alone, since the classifier reads no other.
  Residual forward(Residual x, bool is_last, const Pass& pass) const {
    const Variable qkv = Linear::forward_merged(x.normalize(attention_norm_), {&query_, &key_, &value_});
    Variable mixed = ops::attention(qkv, {.heads = config_.heads, .dropout = pass.dropout(config_.dropout)});
    if (is_last) {
      mixed = ops::select(mixed, 1, 0);
      x.stream = ops::select(x.stream, 1, 0);
    }
    x.branch = ops::dropout(output_.forward(mixed), pass.dropout(config_.dropout));
    const Variable hidden = config_.gelu(widen_.forward(x.normalize(mlp_norm_)));
    x.branch = ops::dropout(narrow_.forward(hidden), pass.dropout(config_.dropout));
    return x;
  }

 private:
  Linear& add_linear(const std::string& name, Initializer& init, std::int64_t inputs, std::int64_t outputs,
                     bool bias = true) {
    return add_layer<Linear>(name, init, inputs, outputs, LinearOptions{.bias = bias, .deviation = vit_deviation});
  }

  const VitConfig& config_;
  LayerNorm& attention_norm_;
  Linear &query_, &key_, &value_, &output_;
  LayerNorm& mlp_norm_;
  Linear &widen_, &narrow_;
};

class Vit final : public PatchModel {
 public:
  Vit(Initializer& init, const Blueprint& plan) : config_(plan) {
    const std::int64_t width = config_.width;
    class_token_ = &add_parameter("vit.embeddings.cls_token", init.bell({1, 1, width}, vit_deviation));
    positions_ = &add_parameter("vit.embeddings.position_embeddings",
                                init.bell({1, 1 + config_.grids.own.patches(), width}, vit_deviation));
    patches_ = &add_layer<Conv2d>("vit.embeddings.patch_embeddings.projection", init, plan.image.channels, width,
                                  config_.patch_size, ops::Conv2dOptions{.stride = config_.patch_size});
    for (std::int64_t i = 0; i < config_.depth; ++i)
      layers_.push_back(&add_layer<VitLayer>("vit.encoder.layer." + std::to_string(i), init, config_));
    norm_ = &add_layer<LayerNorm>("vit.layernorm", init, width, config_.eps);
    classifier_ =
        &add_layer<Linear>("classifier", init, width, plan.outputs(), LinearOptions{.deviation = vit_deviation});
  }

  Variable forward(const Tensor& images, Pass pass) override {
    Residual x{ops::dropout(embed(images), pass.dropout(config_.dropout))};
    for (const VitLayer* layer : layers_)
      x = pass.run_block(&VitLayer::forward, layer, x.for_block(pass), layer == layers_.back());
    return classifier_->forward(x.normalize(*norm_));
  }

  PatchGrids grids() const override { return config_.grids; }

 private:
  /// Returns [batch, 1 + patches, width].
  Variable embed(const Tensor& images) const {
    const std::int64_t batch = images.shape()[0];
    const Variable patches =
        ops::reshape(patches_->forward(Variable(images)), {batch, config_.grids.own.patches(), config_.width});
    const Variable first = ops::expand(class_token_->variable(), {batch, 1, config_.width});
    return ops::cat({first, patches}, 1) + positions_->variable();
  }

  VitConfig config_;
  Parameter* class_token_ = nullptr;
  Parameter* positions_ = nullptr;
  Conv2d* patches_ = nullptr;
  std::vector<VitLayer*> layers_;
  LayerNorm* norm_ = nullptr;
  Linear* classifier_ = nullptr;
};

}  // namespace

ModelKind vit() {
  return {.name = "vit",
          .summary = "ViTForImageClassification; at these sizes 0.5M parameters, for small images",
          .build = build<Vit>,
          .classifier = {"classifier"},
          .usual = {.size = {.depth = 4, .width = 96, .heads = 3, .mlp_width = 384, .patch_size = 4}},
          .synthetic_held_out = 64,
          .recipe = {.global_batch = 64,
                     .epochs = 10,
                     .optimizer = "adamw",
                     .learning_rate = 1e-3,
                     .weight_decay = 0.05,
                     .clip_norm = 1,
                     .warmup_fraction = 0.1,
                     .schedule = "cosine"},
          .family = &vit_family(),
          .fine_tuning_rate = 1e-4};
}

}  // namespace ringfuse::models
