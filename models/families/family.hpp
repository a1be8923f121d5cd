#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/io/safetensors_set.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/config_file.hpp>

// The architectures that pass to and from transformers. Each has a file in this folder, and an entry in family.cpp.
// All functions throw InputError.

namespace ringfuse::models {

/// One model_type of transformers: how its config.json is read and written, and what it calls the tensors.
struct Family {
  std::string_view model_type;
  std::string_view architecture;  ///< The class that loads what we write.
  std::string_view base_prefix;   ///< What that class puts before the names of all but its last layer.

  /// The tensors' shapes leave the model open, so its weights always come with a config.
  bool needs_config = false;

  /// Refuses, by its name, any setting that changes the result and that our model does not implement.
  void (*check_settings)(const ConfigFile& config) = nullptr;
  /// Throws unless the sizes in the config are those of the tensors, which have our names.
  void (*check_fits)(const ConfigFile& config, const ShapeInFile& shape_of) = nullptr;
  /// Optional: the --model that a config describes, if that is not the model_type.
  std::string_view (*model_name)(const ConfigFile& config) = nullptr;
  /// Optional: the sizes that a config gives.
  ModelSize (*size_in)(const ConfigFile& config) = nullptr;
  /// Optional: the head count from a config.json that is not transformers'; 0 if it gives none.
  std::int64_t (*heads_in_folder)(const std::filesystem::path& folder, std::int64_t width) = nullptr;

  /// Sets the sizes and settings of a model. `shape_of` is that of its starting weights, or empty.
  void (*describe)(ConfigFile& config, const Blueprint& plan, const ShapeInFile& shape_of) = nullptr;
  std::vector<const char*> dropout_keys{};
  double default_dropout = 0;

  /// The end of a name that shows that transformers has named the tensors. Empty if other programs use its names too.
  std::string_view telling_name{};
  /// Our name for a tensor in a file; empty for one that the model does not use.
  std::string (*our_name)(const std::string& theirs) = nullptr;
  /// Optional: the name to save one of our tensors under, if that is not its own.
  std::string (*saved_name)(const std::string& ours) = nullptr;
  /// Optional: another name that transformers has for one of our tensors.
  std::string (*other_name)(const std::string& ours) = nullptr;

  // For image models.
  std::string_view image_processor{};  ///< The class of a processor that does not name one.
  const char* first_filters = "";      ///< The tensor that shows the images' channel count.
};

const Family& gpt2_family();
const Family& resnet_family();
const Family& llama_family();
const Family& vit_family();

/// The config.json beside the weights, if it has a model_type, as all of transformers' do.
std::optional<ConfigFile> transformers_config_beside(const io::SafetensorsSet& files);

/// The family of a config. Refuses any architecture or setting that our models do not implement.
const Family& supported_family(const ConfigFile& config);

/// The --model of a supported config.
std::string_view model_name_in(const ConfigFile& config);

bool has_telling_name(const Family& family, const io::SafetensorsSet& files);

/// All that a user may call a parameter: our name and transformers', with and without their prefix.
std::vector<std::string> names_of_parameter(const ModelKind& kind, const Module& model, const std::string& ours);

/// The metadata that lets a weight file do without its config.json; none unless the model's family needs a config.
inline constexpr const char* config_key = "config";
io::Metadata config_metadata(const ModelKind& kind, const Blueprint& plan);

/// The settings in `ModelSize::settings`.
ConfigFile settings_of(const ModelSize& size);

inline constexpr const char* output_layer = "lm_head.weight";  ///< Of every language model in transformers.

/// Whether those settings make the output layer and the embedding one tensor.
bool has_tied_embeddings(const ModelSize& size);

/// The image size that a model's starting weights were made for, if they have one.
std::optional<ImageSize> saved_image_size(const ModelSize& size);

/// The names in id2label; none if they are transformers' placeholders, LABEL_0 and so on.
std::vector<std::string> class_names_in(const ConfigFile& config);

}  // namespace ringfuse::models
