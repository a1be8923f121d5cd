#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/setup/image_processor.hpp>
#include <ringfuse/launch/setup/transformers_files.hpp>
#include <ringfuse/models/resnet.hpp>

namespace ringfuse::launch {
namespace {

using models::ConfigFile;
using models::json_string;

constexpr const char* model_config_name = "config.json";
constexpr const char* generation_config_name = "generation_config.json";

/// Keeps the settings of --init that mean nothing to us, such as a pipeline's defaults.
ConfigFile inherited_config(const models::WeightFile* weights, const char* model_type, const char* architecture) {
  ConfigFile config = weights != nullptr ? weights->config().value_or(ConfigFile()) : ConfigFile();
  for (const char* key : {"_name_or_path", "transformers_version", "transformers_weights"}) config.erase(key);
  config.set_json("model_type", json_string(model_type));
  config.set_json("architectures", fmt::format("[{}]", json_string(architecture)));
  for (const char* key : {"dtype", "torch_dtype"}) config.set_json(key, R"("float32")");  // Version 4 reads the second.
  return config;
}

ConfigFile tokenizer_settings(const ModelFiles& files, const std::string& name) {
  const auto file = std::ranges::find(files, name, &ModelFile::name);
  return file == files.end() ? ConfigFile() : ConfigFile(name, file->contents);
}

/// The ids of the tokenizer's special tokens, each null if it has none.
ConfigFile special_token_ids(const ModelFiles& files, std::int64_t vocabulary) {
  ConfigFile ids;
  const std::vector<ConfigFile> added = tokenizer_settings(files, "tokenizer.json").objects("added_tokens");
  const ConfigFile named = tokenizer_settings(files, "tokenizer_config.json");
  const ConfigFile older = tokenizer_settings(files, "special_tokens_map.json");
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const ConfigFile& source = named.has(role) ? named : older;
    std::string token = source.json(role).starts_with('{') ? source.object(role).text("content") : source.text(role);
    if (token.empty() && role != "pad_token") token = "<|endoftext|>";  // GPT2Tokenizer's default.
    ids.set_json(role + "_id", "null");
    for (const ConfigFile& each : added) {
      if (each.text("content") == token && each.number("id", 0) < static_cast<double>(vocabulary))
        ids.set_json(role + "_id", each.json("id"));
    }
  }
  return ids;
}

ModelFiles gpt2_files(const ModelConfig& model, const models::WeightFile* weights, const models::Blueprint& plan,
                      const Datasets& data) {
  ConfigFile config = inherited_config(weights, "gpt2", "GPT2LMHeadModel");
  for (const char* key : {"hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings"})
    config.erase(key);
  for (const auto& [key, size] : {std::pair{"n_layer", plan.size.depth}, std::pair{"n_embd", plan.size.width},
                                  std::pair{"n_head", plan.size.heads}, std::pair{"n_positions", plan.size.context},
                                  std::pair{"vocab_size", plan.classes}})
    config.set_json(key, std::to_string(size));
  for (const char* key : {"attn_pdrop", "embd_pdrop", "resid_pdrop"})
    config.set_json(key, models::json_number(model.dropout));

  std::optional<std::string> generation;
  if (weights != nullptr && weights->config() && !model.new_classifier) {
    // Without that file, transformers takes the generation settings from config.json, here as in --init.
    generation = ConfigFile::read_text(weights->folder() / generation_config_name);
  } else {
    const ConfigFile ids = special_token_ids(data.tokenizer_files, plan.classes);
    for (const std::string& key : ids.keys()) config.set_json(key, ids.json(key));
    generation = ids.to_text();
  }
  ModelFiles files{{model_config_name, config.to_text()}};
  if (generation) files.push_back({generation_config_name, *generation});
  return files;
}

void set_labels(ConfigFile& config, const std::vector<std::string>& names, std::int64_t outputs) {
  std::vector<std::string> by_id;
  std::map<std::string, std::int64_t> ids;  // Of two classes with one name, the later wins, as in a Python dict.
  for (std::int64_t id = 0; id < outputs; ++id) {
    const std::string name = json_string(id < std::ssize(names) ? names[id] : fmt::format("LABEL_{}", id));
    by_id.push_back(fmt::format(R"("{}": {})", id, name));
    ids[name] = id;
  }
  std::vector<std::string> by_name;
  by_name.reserve(ids.size());
  for (const auto& [name, id] : ids) by_name.push_back(fmt::format("{}: {}", name, id));
  config.set_json("id2label", fmt::format("{{\n    {}\n  }}", fmt::join(by_id, ",\n    ")));
  config.set_json("label2id", fmt::format("{{\n    {}\n  }}", fmt::join(by_name, ",\n    ")));
}

ModelFiles resnet_files(const models::WeightFile& weights, const models::Blueprint& plan, const Datasets& data) {
  ConfigFile config = inherited_config(&weights, "resnet", "ResNetForImageClassification");
  const models::ResNetLayout layout = models::resnet_layout_in(weights.shapes());
  config.set_json("layer_type", layout.has_bottlenecks ? R"("bottleneck")" : R"("basic")");
  config.set_json("embedding_size", std::to_string(layout.stem_channels));
  config.set_json("depths", fmt::format("{}", layout.blocks));
  config.set_json("hidden_sizes", fmt::format("{}", layout.channels));
  config.set_json("num_channels", std::to_string(plan.image.channels));

  for (const char* key : {"num_labels", "_num_labels", "problem_type", "target_mean", "target_std"}) config.erase(key);
  const data::TargetSpec& targets = data.spec.targets;
  set_labels(config, targets.count() > 0 ? targets.names : data.spec.class_names, plan.outputs());
  if (targets.count() > 0) {
    config.set_json("problem_type", R"("regression")");
    config.set_json("target_mean", models::json_numbers(targets.mean));
    config.set_json("target_std", models::json_numbers(targets.deviation));
  }
  ModelFiles files{{model_config_name, config.to_text()}};
  if (data.preparation) files.push_back({image_processor_name, image_processor_for(data.spec)});
  return files;
}

}  // namespace

ModelFiles transformers_files(const ModelConfig& model, const models::WeightFile* weights,
                              const models::Blueprint& plan, const Datasets& data) {
  const bool is_from_folder = weights != nullptr && (weights->config() || weights->has_transformers_names() ||
                                                     models::is_for_transformers(weights->metadata()));
  if (model.kind->is_resnet && is_from_folder) return resnet_files(*weights, plan, data);
  if (model.kind->is_gpt2 && (is_from_folder || !data.tokenizer_files.empty()))
    return gpt2_files(model, weights, plan, data);
  return {};
}

}  // namespace ringfuse::launch
