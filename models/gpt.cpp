#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/inference.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/decoder.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/layers/norm.hpp>
#include <ringfuse/models/residual.hpp>

// GPT-2, with the names and layouts of its published weights. The output layer is tied to the token embedding.

namespace ringfuse::models {
namespace {

using ops::inference::KeyValueCache;

constexpr float init_deviation = 0.02F;

class Projection final : public Module {
 public:
  Projection(Initializer& init, std::int64_t inputs, std::int64_t outputs, float deviation)
      : weight_(add_parameter("weight", init.bell({inputs, outputs}, deviation))),
        bias_(add_parameter("bias", init.zeros({outputs}))) {}

  Variable forward(const Variable& input) const { return ops::project(input, weight_.variable(), bias_.variable()); }
  Tensor decode(const Tensor& input) const { return ops::inference::project(input, weight_.value(), bias_.value()); }
  ops::Projection variables() const { return {weight_.variable(), bias_.variable()}; }

 private:
  Parameter& weight_;
  Parameter& bias_;
};

class Block final : public Module {
 public:
  Block(Initializer& init, const Blueprint& plan)
      : heads_(plan.size.heads),
        dropout_(plan.dropout),
        ln_1_(add_layer<LayerNorm>("ln_1", init, plan.size.width)),
        to_qkv_(add_layer<Projection>("attn.c_attn", init, plan.size.width, 3 * plan.size.width, init_deviation)),
        from_heads_(
            add_layer<Projection>("attn.c_proj", init, plan.size.width, plan.size.width, residual_deviation(plan))),
        ln_2_(add_layer<LayerNorm>("ln_2", init, plan.size.width)),
        widen_(add_layer<Projection>("mlp.c_fc", init, plan.size.width, 4 * plan.size.width, init_deviation)),
        narrow_(add_layer<Projection>("mlp.c_proj", init, 4 * plan.size.width, plan.size.width,
                                      residual_deviation(plan))) {}

  Residual forward(Residual x, const Pass& pass) const {
    const Variable mixed = ops::causal_attention(to_qkv_.forward(x.normalize(ln_1_)), heads_, pass.dropout(dropout_));
    x.branch = ops::dropout(from_heads_.forward(mixed), pass.dropout(dropout_));
    const Variable fed = ops::gelu_mlp(x.normalize(ln_2_), widen_.variables(), narrow_.variables());
    x.branch = ops::dropout(fed, pass.dropout(dropout_));
    return x;
  }

  /// `forward` for new tokens, with the earlier ones in the cache. The last block goes on with the last token alone,
  /// since nothing reads its output for the others.
  void decode(Residual& x, KeyValueCache& cache, bool is_last) const {
    const Tensor qkv = to_qkv_.decode(x.normalize(ln_1_).value());
    if (is_last) x.stream = Variable(ops::inference::last_row(x.stream.value()));
    x.branch = Variable(from_heads_.decode(is_last ? cache.attend_last(qkv) : cache.attend(qkv)));
    const Variable hidden = ops::gelu(Variable(widen_.decode(x.normalize(ln_2_).value())));
    x.branch = Variable(narrow_.decode(hidden.value()));
  }

 private:
  /// Scaled by the depth, so that the residual stream starts with the same variance at any depth.
  static float residual_deviation(const Blueprint& plan) {
    return init_deviation / std::sqrt(2 * static_cast<float>(plan.size.depth));
  }

  std::int64_t heads_;
  float dropout_;
  LayerNorm& ln_1_;
  Projection& to_qkv_;
  Projection& from_heads_;
  LayerNorm& ln_2_;
  Projection& widen_;
  Projection& narrow_;
};

class Gpt final : public CachingModel {
 public:
  Gpt(Initializer& init, const Blueprint& plan)
      : heads_(plan.size.heads),
        dropout_(plan.dropout),
        tokens_(add_parameter("wte.weight", init.bell({plan.classes, plan.size.width}, init_deviation))),
        positions_(add_parameter("wpe.weight", init.bell({plan.size.context, plan.size.width}, init_deviation))) {
    for (std::int64_t block = 0; block < plan.size.depth; ++block)
      blocks_.push_back(&add_layer<Block>(fmt::format("h.{}", block), init, plan));
    ln_f_ = &add_layer<LayerNorm>("ln_f", init, plan.size.width);
  }

  Variable forward(const Tensor& input, Pass pass) override {
    return ops::linear(features(input, pass), tokens_.variable());
  }

  Variable cross_entropy(const Tensor& input, const Tensor& labels, float smoothing, Pass pass) override {
    return ops::linear_cross_entropy(features(input, pass), tokens_.variable(), labels, smoothing);
  }

  std::unique_ptr<Decoder> make_decoder(std::int64_t capacity) const override {
    return std::make_unique<GptDecoder>(*this, capacity);
  }

 private:
  class GptDecoder final : public Decoder {
   public:
    GptDecoder(const Gpt& model, std::int64_t capacity) : model_(model) {
      const Tensor& table = model.tokens_.value();
      const kernels::CacheLayout layout{model.heads_, model.heads_, table.shape()[1] / model.heads_, capacity};
      while (caches_.size() < model.blocks_.size()) caches_.emplace_back(table.device(), layout, table.type());
    }

    Tensor feed(const Tensor& tokens) override {
      const Autocast fp32_activations(AutocastPolicy::all_half(DType::fp32));
      const Variable positions(model_.positions_.value().rows({caches_.front().length(), tokens.size()}));
      Residual x{ops::reshape(ops::embedding(tokens, model_.tokens_.variable(), positions), positions.shape())};
      for (std::size_t i = 0; i < caches_.size(); ++i)
        model_.blocks_[i]->decode(x, caches_[i], i + 1 == caches_.size());
      return ops::inference::linear(x.normalize(*model_.ln_f_).value(), model_.tokens_.value());
    }

   private:
    const Gpt& model_;
    std::vector<KeyValueCache> caches_;
  };

  Variable features(const Tensor& input, const Pass& pass) const {
    Residual x{ops::dropout(ops::embedding(input, tokens_.variable(), positions_.variable()), pass.dropout(dropout_))};
    for (const Block* block : blocks_) x = pass.run_block(&Block::forward, block, x.for_block(pass));
    return x.normalize(*ln_f_);
  }

  std::int64_t heads_;
  float dropout_;
  Parameter& tokens_;
  Parameter& positions_;
  std::vector<Block*> blocks_;
  LayerNorm* ln_f_ = nullptr;
};

std::unique_ptr<Model> build_gpt(Initializer& init, const Blueprint& plan) {
  const ModelSize& size = plan.size;
  if (size.width % size.heads != 0)
    throw InputError(
        fmt::format("a width of {} is not divisible by {} heads. Change --width or --heads", size.width, size.heads));
  check_parameter_count(plan, size.width * (12 * size.depth * size.width + plan.classes + size.context));
  return std::make_unique<Gpt>(init, plan);
}

ModelSize gpt_size_in_file(const ShapeInFile& shape_of) {
  const Shape positions = shape_of("wpe.weight");
  if (positions.size() != 2) return {};
  ModelSize size{.width = positions[1], .context = positions[0]};
  while (!shape_of(fmt::format("h.{}.ln_1.weight", size.depth)).empty()) ++size.depth;
  return size;
}

}  // namespace

ModelKind gpt_tiny() {
  return {.name = "gpt-tiny",
          .summary = "GPT-2's design at 0.8M parameters, for bytes of text",
          .build = build_gpt,
          .classifier = {"wte"},
          .usual = {.classes = 256, .size = {.depth = 4, .width = 128, .heads = 4, .context = 128}},
          .size_in_file = gpt_size_in_file,
          .synthetic_held_out = 64,
          .recipe = {.global_batch = 16,
                     .length = 128,
                     .epochs = 4,
                     .optimizer = "adamw",
                     .learning_rate = 2e-3,
                     .beta2 = 0.99,
                     .weight_decay = 0.1,
                     .clip_norm = 1,
                     .warmup_fraction = 0.05,
                     .schedule = "cosine"},
          .family = &gpt2_family()};
}

ModelKind gpt2() {
  return {.name = "gpt2",
          .summary = "GPT-2 as published, with 124M parameters",
          .build = build_gpt,
          .classifier = {"wte"},
          .usual = {.classes = 50257, .size = {.depth = 12, .width = 768, .heads = 12, .context = 1024}},
          .size_in_file = gpt_size_in_file,
          .synthetic_held_out = 4,
          .recipe = {.global_batch = 16,
                     .length = 1024,
                     .epochs = 1,
                     .optimizer = "adamw",
                     .learning_rate = 3e-4,
                     .beta2 = 0.95,
                     .weight_decay = 0.1,
                     .clip_norm = 1,
                     .warmup_fraction = 0.05,
                     .schedule = "cosine"},
          .family = &gpt2_family()};
}

}  // namespace ringfuse::models
