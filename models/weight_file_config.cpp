#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/weights.hpp>

// What a WeightFile takes from the config.json beside it. Folders hold all kinds of files by that name, so one is used
// only if it is transformers', and the weights are too.

namespace ringfuse::models {
namespace {

void require_model_named_by(const ConfigFile& config, const ModelKind& kind) {
  const Family& family = supported_family(config);
  const std::string_view name = model_name_in(config);
  const bool takes_any_size = family.model_name == nullptr || kind.builder_for_file != nullptr;
  if (kind.family == &family && (takes_any_size || kind.name == name)) return;
  io::reject(config.name(), fmt::format("describes {0}, not {1}. Pass --model {0}", name, kind.name));
}

void check_config_describes(const ConfigFile& config, const ModelKind& kind, const ShapeInFile& shape_of) {
  if (&supported_family(config) == kind.family) kind.family->check_fits(config, shape_of);
  require_model_named_by(config, kind);
}

bool config_has_width_of(const ConfigFile& config, const ModelKind& kind, const ShapeInFile& shape_of) {
  const Family& family = *kind.family;
  return family.size_in != nullptr && kind.size_in_file != nullptr &&
         config.json("model_type") == json_string(family.model_type) &&
         family.size_in(config).width == kind.size_in_file(shape_of).width;
}

}  // namespace

void WeightFile::read_config() {
  const bool is_ours = metadata().contains(weights_format_key);
  if (is_ours ? !is_for_transformers(metadata()) : !kind_.family->telling_name.empty() && !has_transformers_names_)
    return;
  std::optional<ConfigFile> config = transformers_config_beside(files_);
  if (!config) return;
  // A file of any other name may be another model's, kept in the same folder.
  const bool is_surely_described = files_.are_default_in_folder() || (has_transformers_names_ && !is_ours);
  try {
    check_config_describes(*config, kind_, shapes());
  } catch (const InputError&) {
    if (is_surely_described || (!is_ours && config_has_width_of(*config, kind_, shapes()))) throw;
    return;
  }
  config_ = std::move(config);
}

ModelSize WeightFile::size() const {
  const Family* family = kind_.family;
  if (family != nullptr && family->needs_config) {
    // A folder's model is what its config.json says, here as in transformers, since users edit that file.
    const auto carried = metadata().find(config_key);
    if (config_ && (carried == metadata().end() || files_.are_default_in_folder())) return family->size_in(*config_);
    if (carried == metadata().end()) {
      throw_mismatch("no config.json of transformers describes it",
                     "Its tensors do not show all its settings, so put its config.json beside it");
    }
    if (!has_transformers_names_) throw_mismatch("it has none of that model's layers");
    const ConfigFile config("the config in the metadata of " + path_, carried->second);
    check_config_describes(config, kind_, shapes());
    return family->size_in(config);
  }
  ModelSize size = kind_.size_in_file != nullptr ? kind_.size_in_file(shapes()) : ModelSize();
  if (family != nullptr && family->heads_in_folder != nullptr && !metadata().contains("heads"))
    size.heads = config_ ? family->size_in(*config_).heads : family->heads_in_folder(folder(), size.width);
  for (const auto& [key, field] : sizes_in_metadata(kind_)) {
    const auto stated = metadata().find(key);
    if (stated == metadata().end() || kind_.usual.size.*field == 0) continue;
    const std::string& text = stated->second;
    std::from_chars(text.data(), text.data() + text.size(), size.*field);
    if (size.*field >= 1 && size.*field <= 1 << 20) continue;
    std::string flag = key;
    std::ranges::replace(flag, '_', '-');
    throw_mismatch(fmt::format("its metadata gives '{:.20}' for --{}", text, flag));
  }
  return size;
}

/// For weights that do not fit: the config.json says why more clearly than a missing tensor does.
void WeightFile::refuse_other_model_type() const {
  if (kind_.is_own || !files_.are_default_in_folder()) return;
  if (const std::optional<ConfigFile> config = transformers_config_beside(files_))
    require_model_named_by(*config, kind_);
}

}  // namespace ringfuse::models
