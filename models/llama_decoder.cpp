#include <map>
#include <string>
#include <vector>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/inference.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/models/llama.hpp>
#include <ringfuse/models/residual.hpp>

namespace ringfuse::models {
namespace {

class LlamaDecoder final : public Decoder {
 public:
  LlamaDecoder(const Module& model, const LlamaConfig& config, std::int64_t capacity) : config_(config) {
    std::map<std::string, Tensor> values;  // A missing bias is an absent tensor.
    for (const NamedParameter& each : model.parameters()) values[each.name] = each.parameter->value();
    tokens_ = values["model.embed_tokens.weight"];
    head_ = config.ties_embeddings ? tokens_ : values["lm_head.weight"];
    norm_ = {Variable(values["model.norm.weight"]), config.eps};
    frequencies_ = Tensor::from_floats(tokens_.device(), {config.head_size / 2}, config.rope.inverse_frequencies);
    for (std::int64_t i = 0; i < config.depth; ++i) {
      const std::string layer = "model.layers." + std::to_string(i) + ".";
      const auto norm = [&](const char* name) { return Norm{Variable(values[layer + name + ".weight"]), config.eps}; };
      const auto dense = [&](const char* name) {
        return Dense{values[layer + name + ".weight"], values[layer + name + ".bias"]};
      };
      layers_.push_back(
          {norm("input_layernorm"),
           dense("self_attn.q_proj"),
           dense("self_attn.k_proj"),
           dense("self_attn.v_proj"),
           dense("self_attn.o_proj"),
           norm("post_attention_layernorm"),
           dense("mlp.gate_proj"),
           dense("mlp.up_proj"),
           dense("mlp.down_proj"),
           {tokens_.device(), {config.heads, config.kv_heads, config.head_size, capacity}, tokens_.type()}});
    }
  }

  Tensor feed(const Tensor& tokens) override {
    const Autocast fp32_activations(AutocastPolicy::all_half(DType::fp32));
    const ops::RotaryTables tables =
        ops::rotary_tables(frequencies_, {layers_.front().cache.length(), tokens.size()}, config_.rope.scale);
    Residual x{ops::reshape(ops::embedding(tokens, Variable(tokens_)), {tokens.size(), config_.width})};
    for (Layer& layer : layers_) decode(layer, x, tables);
    return ops::inference::linear(x.normalize(norm_).value(), head_);
  }

 private:
  struct Norm {
    Variable weight;
    float eps = 0;

    Variable forward(const Variable& x) const { return ops::rms_norm(x, weight, eps); }
    ops::SumAndNorm add_and_forward(const Variable& x, const Variable& branch) const {
      return ops::add_rms_norm(x, branch, weight, eps);
    }
  };

  struct Dense {
    Tensor weight;
    Tensor bias;

    Variable operator()(const Variable& x) const { return Variable(ops::inference::linear(x.value(), weight, bias)); }
  };

  struct Layer {
    Norm attention_norm;
    Dense query, key, value, output;
    Norm mlp_norm;
    Dense gate, up, down;
    ops::inference::KeyValueCache cache;
  };

  /// The last layer goes on with the last token alone, since nothing reads its output for the others.
  void decode(Layer& layer, Residual& x, const ops::RotaryTables& tables) const {
    const Variable input = x.normalize(layer.attention_norm);
    const Variable packed = ops::cat({layer.query(input), layer.key(input), layer.value(input)}, -1);
    const Tensor qkv = ops::rotary_embedding(packed, tables, config_.heads + config_.kv_heads).value();
    const bool is_last = &layer == &layers_.back();
    if (is_last) x.stream = Variable(ops::inference::last_row(x.stream.value()));
    x.branch = layer.output(Variable(is_last ? layer.cache.attend_last(qkv) : layer.cache.attend(qkv)));
    const Variable hidden = x.normalize(layer.mlp_norm);
    x.branch = layer.down(ops::swiglu(layer.gate(hidden), layer.up(hidden)));
  }

  const LlamaConfig& config_;
  Tensor tokens_;
  Tensor head_;
  Norm norm_;
  Tensor frequencies_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Decoder> make_llama_decoder(const Module& model, const LlamaConfig& config, std::int64_t capacity) {
  return std::make_unique<LlamaDecoder>(model, config, capacity);
}

}  // namespace ringfuse::models
