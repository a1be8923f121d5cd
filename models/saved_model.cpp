#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/saved_model.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/models/weights_path.hpp>

namespace ringfuse::models {
namespace {

std::string model_name_of(const io::Metadata& metadata) {
  return metadata.contains(weights_format_key) && metadata.contains("model") ? metadata.at("model") : "";
}

}  // namespace

std::string name_in_metadata(const std::filesystem::path& path) {
  return model_name_of(io::SafetensorsSet(checked_weights_path(path)).metadata());
}

std::string name_of_saved_model(const std::filesystem::path& path) {
  const io::SafetensorsSet files(checked_weights_path(path));
  if (std::string name = model_name_of(files.metadata()); !name.empty()) return name;
  const std::optional<ConfigFile> config = transformers_config_beside(files);
  if (!config) {
    ConfigFile::read(files.folder() / "config.json");  // If it is damaged, that is the cause to report.
    return {};
  }
  const Family& family = supported_family(*config);
  // The weights of such a model may be another program's, with other names.
  if (family.saved_name != nullptr && !has_telling_name(family, files)) return {};
  return std::string(model_name_in(*config));
}

}  // namespace ringfuse::models
