#include <ringfuse/models/saved_model.hpp>
#include <ringfuse/models/transformers_config.hpp>
#include <ringfuse/models/transformers_names.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/models/weights_path.hpp>

namespace ringfuse::models {

std::string name_of_saved_model(const std::filesystem::path& path) {
  const io::SafetensorsSet files(checked_weights_path(path));
  const io::Metadata& metadata = files.metadata();
  if (metadata.contains(weights_format_key) && metadata.contains("model")) return metadata.at("model");
  const std::optional<ConfigFile> config = transformers_config_beside(files);
  if (!config) {
    ConfigFile::read(files.folder() / "config.json");  // If it is damaged, that is the cause to report.
    return {};
  }
  check_supported(*config);
  if (config->text("model_type") == "gpt2") return "gpt2";
  return has_transformers_resnet_names(files) ? std::string(resnet_name_for(resnet_layout_in(*config))) : "";
}

}  // namespace ringfuse::models
