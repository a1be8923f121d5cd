#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/transformers_config.hpp>

namespace ringfuse::models {
namespace {

constexpr std::int64_t max_config_size = 1 << 20;

/// GPT2Config takes each size under two names, of which the general one wins.
std::string gpt2_key(const ConfigFile& config, const char* own, const char* general) {
  return config.has(general) ? general : own;
}

/// In Python, null is as false as false is, so it switches off a setting that is on by default.
void require_true(const ConfigFile& config, const char* key) {
  if (config.is_null(key)) config.refuse(key, "but ringfuse supports only true. Use a model with such a setting");
  config.require(key, {"true"});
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
  if (size.width % size.heads != 0) {
    config.refuse(gpt2_key(config, "n_embd", "hidden_size"),
                  fmt::format("which its n_head of {} does not divide. Correct it", size.heads));
  }
}

void check_resnet_settings(const ConfigFile& config) {
  config.require("architectures",
                 {R"(["ResNetForImageClassification"])", R"(["ResNetModel"])", R"(["ResNetBackbone"])"});
  config.require("layer_type", {R"("bottleneck")", R"("basic")"});
  config.require("hidden_act", {R"("relu")"});
  config.require("downsample_in_first_stage", {"false"});
  if (resnet_layout_in(config).has_bottlenecks) config.require("downsample_in_bottleneck", {"false"});
}

std::int64_t class_count_in(const ConfigFile& config) {
  if (config.has("id2label")) return std::ssize(config.object("id2label").keys());
  return config.integer("num_labels", 2, 0, 1 << 28);
}

template <class Value>
void require_fit(const ConfigFile& config, const std::string& key, const Value& stated, const Value& found) {
  if (stated == found) return;
  io::reject(
      config.name(),
      fmt::format("does not fit the weights beside it: it gives {} as {}{}, but they have {}. Use the config.json "
                  "that was saved with them",
                  stated, key, config.has(key) ? "" : " (by default)", found));
}

std::int64_t side_of(const Shape& shape, std::size_t axis) { return axis < shape.size() ? shape[axis] : 0; }

}  // namespace

std::optional<ConfigFile> transformers_config_beside(const io::SafetensorsSet& files) {
  const std::filesystem::path path = files.folder() / "config.json";
  // Any other program's config.json is none of our business, even if it is not valid JSON.
  if (ConfigFile::read_text(path).value_or("").find(R"("model_type")") == std::string::npos) return std::nullopt;
  std::optional<ConfigFile> config = ConfigFile::read(path);
  return config && config->has("model_type") ? config : std::nullopt;
}

void check_supported(const ConfigFile& config) {
  if (!io::is_among(config.json("model_type"), {R"("gpt2")", R"("resnet")"}))
    config.refuse("model_type", R"(but ringfuse supports only "gpt2" and "resnet". Use a model of those types)");
  for (const char* key : {"quantization_config", "auto_map", "per_layer_config", "pruned_heads"}) {
    if (config.json(key) != "{}") config.require(key, {});
  }
  config.require("is_encoder_decoder", {"false"});
  config.require("transformers_weights", {R"("model.safetensors")", R"("model.safetensors.index.json")"});
  config.text("model_type") == "gpt2" ? check_gpt2_settings(config) : check_resnet_settings(config);
}

void check_gpt2_arithmetic(const ConfigFile& config) {
  // All of these are the tanh approximation of GELU.
  config.require("activation_function", {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")",
                                         R"("gelu_python_tanh")", R"("gelu_accurate")"});
  config.require("layer_norm_epsilon", {"1e-05"});
  require_true(config, "scale_attn_weights");
  config.require("scale_attn_by_inverse_layer_idx", {"false"});
}

ModelSize gpt2_size_in(const ConfigFile& config) {
  const auto size = [&](const char* own, const char* general, std::int64_t usual) {
    return config.integer(gpt2_key(config, own, general), usual, 1, max_config_size);
  };
  return {.depth = size("n_layer", "num_hidden_layers", 12),
          .width = size("n_embd", "hidden_size", 768),
          .heads = size("n_head", "num_attention_heads", 12),
          .context = size("n_positions", "max_position_embeddings", 1024)};
}

ResNetLayout resnet_layout_in(const ConfigFile& config) {
  ResNetLayout layout{config.text("layer_type") != "basic", config.integer("embedding_size", 64, 1, max_config_size),
                      config.integers("depths", {3, 4, 6, 3}, 1, 1000),
                      config.integers("hidden_sizes", {256, 512, 1024, 2048}, 1, max_config_size)};
  if (layout.blocks.size() != layout.channels.size()) {
    io::reject(config.name(), fmt::format("has {} depths but {} hidden_sizes. Give each stage one of both",
                                          layout.blocks.size(), layout.channels.size()));
  }
  return layout;
}

void check_config_fits(const ConfigFile& config, const ShapeInFile& shape_of, const ModelKind& kind) {
  if (kind.is_gpt2) {
    const ModelSize stated = gpt2_size_in(config);
    const ModelSize found = kind.size_in_file(shape_of);
    require_fit(config, gpt2_key(config, "n_embd", "hidden_size"), stated.width, found.width);
    require_fit(config, gpt2_key(config, "n_layer", "num_hidden_layers"), stated.depth, found.depth);
    require_fit(config, gpt2_key(config, "n_positions", "max_position_embeddings"), stated.context, found.context);
    return require_fit(config, "vocab_size", config.integer("vocab_size", 50257, 1, 1 << 28),
                       side_of(shape_of("wte.weight"), 0));
  }
  const ResNetLayout stated = resnet_layout_in(config);
  const ResNetLayout found = resnet_layout_in(shape_of);
  const auto layer_type = [](const ResNetLayout& layout) {
    return std::string(layout.has_bottlenecks ? "bottleneck" : "basic");
  };
  require_fit(config, "layer_type", layer_type(stated), layer_type(found));
  require_fit(config, "embedding_size", stated.stem_channels, found.stem_channels);
  require_fit(config, "depths", stated.blocks, found.blocks);
  require_fit(config, "hidden_sizes", stated.channels, found.channels);
  require_fit(config, "num_channels", config.integer("num_channels", 3, 1, max_config_size),
              side_of(shape_of("conv1.weight"), 1));
  if (const std::int64_t classes = side_of(shape_of("fc.weight"), 0); classes > 0) {
    const auto counted = [](std::int64_t count) { return fmt::format("{} labels", count); };
    require_fit(config, config.has("id2label") ? "id2label" : "num_labels", counted(class_count_in(config)),
                counted(classes));
  }
}

std::vector<std::string> class_names_in(const ConfigFile& config) {
  const ConfigFile labels = config.object("id2label");
  std::vector<std::string> names(labels.keys().size());
  bool are_placeholders = true;
  for (std::size_t id = 0; id < names.size(); ++id) {
    const std::string key = std::to_string(id);
    if (!labels.has(key))
      io::reject(labels.name(), fmt::format("has no class {}. Number its classes from 0 to {}", id, names.size() - 1));
    // Some scripts save a data set's numeric labels as numbers.
    names[id] = io::to_number(labels.json(key)) ? labels.json(key) : labels.text(key);
    are_placeholders = are_placeholders && names[id] == "LABEL_" + key;
  }
  return are_placeholders ? std::vector<std::string>() : names;
}

}  // namespace ringfuse::models
