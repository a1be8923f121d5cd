#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::models {
namespace {

const Family& family_named_by(const ConfigFile& config) {
  std::string known;
  for (const Family* family : {&gpt2_family(), &llama_family(), &resnet_family(), &vit_family()}) {
    if (config.json("model_type") == json_string(family->model_type)) return *family;
    known += (known.empty() ? "" : ", ") + json_string(family->model_type);
  }
  config.refuse("model_type", fmt::format("but ringfuse supports only {}. Use a model of those types", known));
}

}  // namespace

std::optional<ConfigFile> transformers_config_beside(const io::SafetensorsSet& files) {
  const std::filesystem::path path = files.folder() / "config.json";
  // Any other program's config.json is none of our business, even if it is not valid JSON.
  if (ConfigFile::read_text(path).value_or("").find(R"("model_type")") == std::string::npos) return std::nullopt;
  std::optional<ConfigFile> config = ConfigFile::read(path);
  return config && config->has("model_type") ? config : std::nullopt;
}

const Family& supported_family(const ConfigFile& config) {
  const Family& family = family_named_by(config);
  for (const char* key : {"quantization_config", "auto_map", "per_layer_config", "pruned_heads"}) {
    if (config.json(key) != "{}") config.require(key, {});
  }
  config.require("is_encoder_decoder", {"false"});
  config.require("transformers_weights", {R"("model.safetensors")", R"("model.safetensors.index.json")"});
  family.check_settings(config);
  return family;
}

std::string_view model_name_in(const ConfigFile& config) {
  const Family& family = family_named_by(config);
  return family.model_name != nullptr ? family.model_name(config) : family.model_type;
}

bool has_telling_name(const Family& family, const io::SafetensorsSet& files) {
  const auto tells = [&](const auto& each) { return each.first.ends_with(family.telling_name); };
  return !family.telling_name.empty() && std::ranges::any_of(files.tensors(), tells);
}

std::vector<std::string> names_of_parameter(const ModelKind& kind, const Module& model, const std::string& ours) {
  if (kind.family == nullptr) return {ours};
  const Family& family = *kind.family;
  std::vector<std::string> names{ours};
  if (family.saved_name != nullptr) names.push_back(family.saved_name(ours));
  if (family.other_name != nullptr) names.push_back(family.other_name(ours));
  const bool is_tied = kind.reads_tokens() && model.parameters().back().name != output_layer;
  if (is_tied && is_within(ours, kind.classifier.front())) names.emplace_back(output_layer);
  for (const std::string& name : std::vector(names)) {
    if (name.starts_with(family.base_prefix)) names.push_back(name.substr(family.base_prefix.size()));
  }
  return names;
}

io::Metadata config_metadata(const ModelKind& kind, const Blueprint& plan) {
  if (kind.family == nullptr || !kind.family->needs_config) return {};
  ConfigFile config;
  config.set_json("model_type", json_string(kind.family->model_type));
  kind.family->describe(config, plan, {});
  return {{config_key, config.to_line()}};
}

ConfigFile settings_of(const ModelSize& size) {
  return {"the model's settings", size.settings.empty() ? "{}" : size.settings};
}

bool has_tied_embeddings(const ModelSize& size) { return settings_of(size).flag("tie_word_embeddings", false); }

std::optional<ImageSize> saved_image_size(const ModelSize& size) {
  const std::vector<std::int64_t> sides = settings_of(size).integers("image_size", {}, 1, 1 << 20);
  if (sides.empty()) return std::nullopt;
  return ImageSize{sides.front(), sides.back()};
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
