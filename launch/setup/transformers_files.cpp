#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/setup/image_processor.hpp>
#include <ringfuse/launch/setup/transformers_files.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::launch {
namespace {

using models::ConfigFile;
using models::json_string;

constexpr const char* model_config_name = "config.json";
constexpr const char* generation_config_name = "generation_config.json";

/// Keeps the settings of --init that mean nothing to us, such as a pipeline's defaults.
ConfigFile inherited_config(const models::WeightFile* weights, const models::Family& family) {
  ConfigFile config = weights != nullptr ? weights->config().value_or(ConfigFile()) : ConfigFile();
  for (const char* key : {"_name_or_path", "transformers_version", "transformers_weights"}) config.erase(key);
  config.set_json("model_type", json_string(family.model_type));
  config.set_json("architectures", fmt::format("[{}]", json_string(family.architecture)));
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

/// Returns the contents of generation_config.json, if there is to be one.
std::optional<std::string> set_special_tokens(ConfigFile& config, const ModelConfig& model,
                                              const models::WeightFile* weights, const models::Blueprint& plan,
                                              const Datasets& data) {
  // Without that file, transformers takes the generation settings from config.json, here as in --init.
  if (weights != nullptr && weights->config() && !model.new_classifier)
    return ConfigFile::read_text(weights->folder() / generation_config_name);
  const ConfigFile ids = special_token_ids(data.tokenizer_files, plan.classes);
  config.update(ids);
  return ids.to_text();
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

void set_outputs(ConfigFile& config, const models::Blueprint& plan, const Datasets& data) {
  for (const char* key : {"num_labels", "_num_labels", "problem_type", "target_mean", "target_std"}) config.erase(key);
  const data::TargetSpec& targets = data.spec.targets;
  set_labels(config, targets.count() > 0 ? targets.names : data.spec.class_names, plan.outputs());
  if (targets.count() > 0) {
    config.set_json("problem_type", R"("regression")");
    config.set_json("target_mean", models::json_numbers(targets.mean));
    config.set_json("target_std", models::json_numbers(targets.deviation));
  }
}

}  // namespace

ModelFiles transformers_files(const ModelConfig& model, const models::WeightFile* weights,
                              const models::Blueprint& plan, const Datasets& data) {
  if (model.kind->family == nullptr) return {};
  const models::Family& family = *model.kind->family;
  const bool is_from_folder = weights != nullptr && (weights->config() || weights->has_transformers_names() ||
                                                     models::is_for_transformers(weights->metadata()));
  if (!is_from_folder && !family.needs_config && data.tokenizer_files.empty()) return {};

  ConfigFile config = inherited_config(weights, family);
  const bool reads_tokens = model.kind->reads_tokens();
  const std::optional<std::string> generation =
      reads_tokens ? set_special_tokens(config, model, weights, plan, data) : std::nullopt;
  family.describe(config, plan, weights != nullptr ? weights->shapes() : models::ShapeInFile());
  for (const char* key : family.dropout_keys) config.set_json(key, models::json_number(model.dropout));
  if (!reads_tokens) set_outputs(config, plan, data);

  ModelFiles files{{model_config_name, config.to_text()}};
  if (generation) files.push_back({generation_config_name, *generation});
  if (data.preparation) files.push_back({image_processor_name, image_processor_for(data.spec, family.image_processor)});
  return files;
}

}  // namespace ringfuse::launch
