#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/models/families/checks.hpp>
#include <ringfuse/models/llama.hpp>

// Our Llama has the names of LlamaForCausalLM.

namespace ringfuse::models {
namespace {

constexpr const char* llama_embedding = "model.embed_tokens.weight";

std::int64_t llama_vocabulary_in(const ConfigFile& config) { return config.integer("vocab_size", 32000, 1, 1 << 28); }

std::int64_t llama_head_size(const ModelSize& size) {
  return size_setting(settings_of(size), "head_dim", size.width / size.heads);
}

ModelSize llama_size_in(const ConfigFile& config) {
  ModelSize size{.depth = size_setting(config, "num_hidden_layers", 32),
                 .width = size_setting(config, "hidden_size", 4096),
                 .heads = size_setting(config, "num_attention_heads", 32),
                 .context = config.integer("max_position_embeddings", 2048, 1, 1 << 28),
                 .mlp_width = size_setting(config, "intermediate_size", 11008)};
  size.kv_heads = size_setting(config, "num_key_value_heads", size.heads);
  if (!config.has("head_dim")) require_multiple(config, "hidden_size", size.width, "num_attention_heads", size.heads);
  require_multiple(config, "num_attention_heads", size.heads, "num_key_value_heads", size.kv_heads);

  ConfigFile settings;
  const std::int64_t head_size = size_setting(config, "head_dim", size.width / size.heads);
  if (head_size % 2 != 0)
    io::reject(config.name(), fmt::format("has a head_dim of {}, but rotary embeddings need an even one", head_size));
  settings.set_integers({{"head_dim", head_size}});
  settings.set_json("rms_norm_eps", json_number(positive_setting(config, "rms_norm_eps", 1e-6)));
  for (const char* key : {"tie_word_embeddings", "attention_bias", "mlp_bias"})
    settings.set_json(key, config.flag(key, false) ? "true" : "false");
  if (const std::int64_t vocabulary = llama_vocabulary_in(config); config.has("pad_token_id"))
    settings.set_integers({{"pad_token_id", config.integer("pad_token_id", 0, -vocabulary, vocabulary - 1)}});
  copy_rope_settings(config, size.context, settings);
  size.settings = settings.to_line();
  return size;
}

void check_llama_settings(const ConfigFile& config) {
  config.require("architectures", {R"(["LlamaForCausalLM"])", R"(["LlamaModel"])"});
  config.require("hidden_act", {R"("silu")", R"("swish")"});
  config.require("is_causal", {"true"});
  for (const char* key : {"sliding_window", "attention_chunk_size"}) config.require(key, {});
  config.require("loss_type", {R"("ForCausalLM")", R"("ForCausalLMLoss")"});
  llama_size_in(config);
}

void check_llama_fits(const ConfigFile& config, const ShapeInFile& shape_of) {
  const ModelSize stated = llama_size_in(config);
  const auto in_layer = [&](const char* name) { return shape_of(std::string("model.layers.0.") + name); };
  const Shape output = shape_of(output_layer);
  const Shape table = shape_of(llama_embedding).empty() ? output : shape_of(llama_embedding);
  require_fit(config, "hidden_size", stated.width, side_of(table, 1));
  require_fit(config, "vocab_size", llama_vocabulary_in(config), side_of(table, 0));
  require_fit(config, "num_hidden_layers", stated.depth,
              count_layers(shape_of, "model.layers.", ".input_layernorm.weight"));
  require_fit(config, "intermediate_size", stated.mlp_width, side_of(in_layer("mlp.up_proj.weight"), 0));
  require_count_fits(config, config.has("head_dim") ? "num_attention_heads times head_dim" : "hidden_size",
                     stated.heads * llama_head_size(stated), side_of(in_layer("self_attn.q_proj.weight"), 0),
                     "query channels");
  const std::int64_t key_channels = side_of(in_layer("self_attn.k_proj.weight"), 0);
  if (key_channels % llama_head_size(stated) == 0)
    require_fit(config, "num_key_value_heads", stated.kv_heads, key_channels / llama_head_size(stated));
  for (const auto& [key, bias] :
       {std::pair{"attention_bias", "self_attn.q_proj.bias"}, std::pair{"mlp_bias", "mlp.up_proj.bias"}})
    require_fit(config, key, config.flag(key, false), !in_layer(bias).empty());
  if (output.empty()) require_fit(config, "tie_word_embeddings", config.flag("tie_word_embeddings", false), true);
}

void describe_llama(ConfigFile& config, const Blueprint& plan, const ShapeInFile& /*shape_of*/) {
  for (const char* key : {"rope_parameters", "rope_scaling", "head_dim"}) config.erase(key);
  config.update(settings_of(plan.size));
  config.set_integers({{"vocab_size", plan.classes},
                       {"num_hidden_layers", plan.size.depth},
                       {"hidden_size", plan.size.width},
                       {"num_attention_heads", plan.size.heads},
                       {"num_key_value_heads", plan.size.kv_heads},
                       {"intermediate_size", plan.size.mlp_width},
                       {"max_position_embeddings", plan.size.context}});
}

/// Older files have each layer's rotary frequencies, which transformers does not read either.
std::string our_llama_name(const std::string& theirs) {
  if (theirs.ends_with("rotary_emb.inv_freq")) return {};
  return theirs.starts_with("model.") || theirs.starts_with("lm_head.") ? theirs : "model." + theirs;
}

}  // namespace

LlamaConfig::LlamaConfig(const Blueprint& plan)
    : vocabulary(plan.classes),
      depth(plan.size.depth),
      width(plan.size.width),
      heads(plan.size.heads),
      kv_heads(plan.size.kv_heads),
      head_size(llama_head_size(plan.size)),
      mlp_width(plan.size.mlp_width),
      attention_dropout(plan.dropout),
      ties_embeddings(has_tied_embeddings(plan.size)) {
  const ConfigFile settings = settings_of(plan.size);
  if (!settings.has("head_dim") && width % (2 * heads) != 0) {
    throw InputError(fmt::format(
        "a width of {} does not give each of {} heads the even size that rotary embeddings need. Change --width or "
        "--heads",
        width, heads));
  }
  if (heads % kv_heads != 0)
    throw InputError(fmt::format("{} heads cannot share {} key-value heads. Pass a --kv-heads that divides --heads",
                                 heads, kv_heads));
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double per_layer = 2 * real((heads + kv_heads) * head_size) + 3 * real(mlp_width);
  const double weights = real(width) * (real(depth) * per_layer + real(vocabulary) * (ties_embeddings ? 1 : 2));
  check_parameter_count(plan, static_cast<std::int64_t>(std::min(weights, 1e18)));

  eps = static_cast<float>(settings.number("rms_norm_eps", 1e-6));
  attention_bias = settings.flag("attention_bias", false);
  mlp_bias = settings.flag("mlp_bias", false);
  if (settings.has("pad_token_id"))
    padding_token = (settings.integer("pad_token_id", 0, -vocabulary, vocabulary - 1) + vocabulary) % vocabulary;
  rope = rope_for(settings, head_size);
}

const Family& llama_family() {
  static const Family family{.model_type = "llama",
                             .architecture = "LlamaForCausalLM",
                             .base_prefix = "model.",
                             .needs_config = true,
                             .check_settings = check_llama_settings,
                             .check_fits = check_llama_fits,
                             .size_in = llama_size_in,
                             .describe = describe_llama,
                             .dropout_keys = {"attention_dropout"},
                             .telling_name = "post_attention_layernorm.weight",
                             .our_name = our_llama_name};
  return family;
}

}  // namespace ringfuse::models
