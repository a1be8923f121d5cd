#include <algorithm>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/families/checks.hpp>

// Our GPT has the names of GPT-2's published files, which transformers loads as they are.

namespace ringfuse::models {
namespace {

/// GPT2Config takes each size under two names, of which the general one wins.
std::string gpt2_key(const ConfigFile& config, const char* own, const char* general) {
  return config.has(general) ? general : own;
}

ModelSize gpt2_size_in(const ConfigFile& config) {
  const auto size = [&](const char* own, const char* general, std::int64_t usual) {
    return size_setting(config, gpt2_key(config, own, general), usual);
  };
  return {.depth = size("n_layer", "num_hidden_layers", 12),
          .width = size("n_embd", "hidden_size", 768),
          .heads = size("n_head", "num_attention_heads", 12),
          .context = size("n_positions", "max_position_embeddings", 1024)};
}

/// Refuses the settings in which a GPT-2 may differ from ours although its tensors fit.
void check_gpt2_arithmetic(const ConfigFile& config) {
  // All of these are the tanh approximation of GELU.
  config.require("activation_function", {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")",
                                         R"("gelu_python_tanh")", R"("gelu_accurate")"});
  config.require("layer_norm_epsilon", {"1e-05"});
  require_true(config, "scale_attn_weights");
  config.require("scale_attn_by_inverse_layer_idx", {"false"});
}

void check_gpt2_settings(const ConfigFile& config) {
  config.require("architectures", {R"(["GPT2LMHeadModel"])", R"(["GPT2Model"])"});
  check_gpt2_arithmetic(config);
  const ModelSize size = gpt2_size_in(config);
  config.require("n_inner", {std::to_string(4 * size.width)});
  require_true(config, "tie_word_embeddings");
  config.require("is_causal", {"true"});
  config.require("add_cross_attention", {"false"});
  config.require("sliding_window", {});
  config.require("loss_type", {R"("ForCausalLM")", R"("ForCausalLMLoss")"});
  require_multiple(config, gpt2_key(config, "n_embd", "hidden_size"), size.width,
                   gpt2_key(config, "n_head", "num_attention_heads"), size.heads);
}

void check_gpt2_fits(const ConfigFile& config, const ShapeInFile& shape_of) {
  const ModelSize stated = gpt2_size_in(config);
  const ModelSize found = gpt2().size_in_file(shape_of);
  require_fit(config, gpt2_key(config, "n_embd", "hidden_size"), stated.width, found.width);
  require_fit(config, gpt2_key(config, "n_layer", "num_hidden_layers"), stated.depth, found.depth);
  require_fit(config, gpt2_key(config, "n_positions", "max_position_embeddings"), stated.context, found.context);
  require_fit(config, "vocab_size", config.integer("vocab_size", 50257, 1, 1 << 28),
              side_of(shape_of("wte.weight"), 0));
}

/// A config.json without a model_type counts if it has this width.
std::int64_t gpt2_heads_in_folder(const std::filesystem::path& folder, std::int64_t width) {
  ConfigFile config;
  try {
    config = ConfigFile::read(folder / "config.json").value_or(ConfigFile());
  } catch (const InputError&) {
    return 0;
  }
  if (config.json("n_embd") != std::to_string(width)) return 0;
  check_gpt2_arithmetic(config);
  return static_cast<std::int64_t>(
      std::clamp<double>(io::to_number(config.json("n_head")).value_or(0), 0, static_cast<double>(width)));
}

void describe_gpt2(ConfigFile& config, const Blueprint& plan, const ShapeInFile& /*shape_of*/) {
  for (const char* key : {"hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings"})
    config.erase(key);
  config.set_integers({{"n_layer", plan.size.depth},
                       {"n_embd", plan.size.width},
                       {"n_head", plan.size.heads},
                       {"n_positions", plan.size.context},
                       {"vocab_size", plan.classes}});
}

/// transformers puts all but the classifier under "transformer", and may save the masks of attention.
std::string our_gpt2_name(const std::string& theirs) {
  if (theirs.ends_with(".attn.bias") || theirs.ends_with(".attn.masked_bias")) return {};
  const std::string plain = theirs.starts_with("transformer.") ? theirs.substr(theirs.find('.') + 1) : theirs;
  return plain == output_layer ? "wte.weight" : plain;
}

std::string gpt2_name_in_memory(const std::string& ours) { return "transformer." + ours; }

}  // namespace

const Family& gpt2_family() {
  static const Family family{.model_type = "gpt2",
                             .architecture = "GPT2LMHeadModel",
                             .base_prefix = "transformer.",
                             .check_settings = check_gpt2_settings,
                             .check_fits = check_gpt2_fits,
                             .size_in = gpt2_size_in,
                             .heads_in_folder = gpt2_heads_in_folder,
                             .describe = describe_gpt2,
                             .dropout_keys = {"attn_pdrop", "embd_pdrop", "resid_pdrop"},
                             .default_dropout = 0.1,
                             .our_name = our_gpt2_name,
                             .other_name = gpt2_name_in_memory};
  return family;
}

}  // namespace ringfuse::models
