#include <string>
#include <vector>

#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/layers/linear.hpp>
#include <ringfuse/models/layers/norm.hpp>
#include <ringfuse/models/llama.hpp>
#include <ringfuse/models/residual.hpp>

// Llama, as transformers' LlamaForCausalLM and with its names. families/llama.cpp reads and writes its config.

namespace ringfuse::models {
namespace {

constexpr float llama_deviation = 0.02F;

class LlamaLayer final : public Module {
 public:
  LlamaLayer(Initializer& init, const LlamaConfig& c)
      : config_(c),
        attention_norm_(add_layer<RmsNorm>("input_layernorm", init, c.width, c.eps)),
        query_(add_linear("self_attn.q_proj", init, c.width, c.heads * c.head_size, c.attention_bias)),
        key_(add_linear("self_attn.k_proj", init, c.width, c.kv_heads * c.head_size, c.attention_bias)),
        value_(add_linear("self_attn.v_proj", init, c.width, c.kv_heads * c.head_size, c.attention_bias)),
        output_(add_linear("self_attn.o_proj", init, c.heads * c.head_size, c.width, c.attention_bias)),
        mlp_norm_(add_layer<RmsNorm>("post_attention_layernorm", init, c.width, c.eps)),
        gate_(add_linear("mlp.gate_proj", init, c.width, c.mlp_width, c.mlp_bias)),
        up_(add_linear("mlp.up_proj", init, c.width, c.mlp_width, c.mlp_bias)),
        down_(add_linear("mlp.down_proj", init, c.mlp_width, c.width, c.mlp_bias)) {}

  Residual forward(Residual x, const ops::RotaryTables& tables, const Pass& pass) const {
    Variable qkv = Linear::forward_merged(x.normalize(attention_norm_), {&query_, &key_, &value_});
    qkv = ops::rotary_embedding(qkv, tables, config_.heads + config_.kv_heads);
    x.branch = output_.forward(ops::attention(qkv, {.heads = config_.heads,
                                                    .key_heads = config_.kv_heads,
                                                    .is_causal = true,
                                                    .dropout = pass.dropout(config_.attention_dropout)}));
    x.branch = down_.forward(ops::swiglu(Linear::forward_merged(x.normalize(mlp_norm_), {&gate_, &up_})));
    return x;
  }

 private:
  Linear& add_linear(const std::string& name, Initializer& init, std::int64_t inputs, std::int64_t outputs, bool bias) {
    return add_layer<Linear>(name, init, inputs, outputs, LinearOptions{.bias = bias, .deviation = llama_deviation});
  }

  const LlamaConfig& config_;
  RmsNorm& attention_norm_;
  Linear &query_, &key_, &value_, &output_;
  RmsNorm& mlp_norm_;
  Linear &gate_, &up_, &down_;
};

class Llama final : public CachingModel {
 public:
  Llama(Initializer& init, const Blueprint& plan) : config_(plan) {
    const Shape table{config_.vocabulary, config_.width};
    tokens_ = &add_parameter("model.embed_tokens.weight", init.bell(table, llama_deviation));
    for (std::int64_t i = 0; i < config_.depth; ++i)
      layers_.push_back(&add_layer<LlamaLayer>("model.layers." + std::to_string(i), init, config_));
    norm_ = &add_layer<RmsNorm>("model.norm", init, config_.width, config_.eps);
    head_ = config_.ties_embeddings ? tokens_ : &add_parameter("lm_head.weight", init.bell(table, llama_deviation));
    frequencies_ = Tensor::from_floats(tokens_->device(), {config_.head_size / 2}, config_.rope.inverse_frequencies);
  }

  Variable forward(const Tensor& input, Pass pass) override {
    return ops::linear(features(input, pass), head_->variable());
  }

  Variable cross_entropy(const Tensor& input, const Tensor& labels, float smoothing, Pass pass) override {
    return ops::linear_cross_entropy(features(input, pass), head_->variable(), labels, smoothing);
  }

  std::unique_ptr<Decoder> make_decoder(std::int64_t capacity) const override {
    return make_llama_decoder(*this, config_, capacity);
  }

 private:
  Variable features(const Tensor& input, const Pass& pass) const {
    Residual x{ops::embedding(input, tokens_->variable())};
    if (config_.padding_token && pass.training) {  // As in nn.Embedding, padding gives the table no gradient.
      const Variable is_padding = ops::unsqueeze(ops::eq(input, *config_.padding_token), -1);
      x.stream = ops::where(is_padding, ops::detach(x.stream), x.stream);
    }
    const ops::RotaryTables tables = ops::rotary_tables(frequencies_, {0, input.shape()[1]}, config_.rope.scale);
    for (const LlamaLayer* layer : layers_) x = pass.run_block(&LlamaLayer::forward, layer, x.for_block(pass), tables);
    return x.normalize(*norm_);
  }

  LlamaConfig config_;
  Parameter* tokens_ = nullptr;
  std::vector<LlamaLayer*> layers_;
  RmsNorm* norm_ = nullptr;
  Parameter* head_ = nullptr;
  Tensor frequencies_;
};

}  // namespace

ModelKind llama() {
  return {
      .name = "llama",
      .summary = "LlamaForCausalLM; at these sizes 0.8M parameters, for bytes of text",
      .build = build<Llama>,
      .classifier = {"model.embed_tokens", "lm_head"},
      .usual = {.classes = 256,
                .size = {.depth = 4,
                         .width = 128,
                         .heads = 4,
                         .context = 128,
                         .kv_heads = 2,
                         .mlp_width = 352,
                         .settings = R"({"rms_norm_eps": 1e-05, "rope_theta": 10000.0, "tie_word_embeddings": true})"}},
      .synthetic_held_out = 64,
      .recipe = gpt_tiny().recipe,
      .family = &llama_family(),
      .fine_tuning_rate = 1e-4};
}

}  // namespace ringfuse::models
