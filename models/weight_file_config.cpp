#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/transformers_config.hpp>
#include <ringfuse/models/transformers_names.hpp>
#include <ringfuse/models/weights.hpp>

// What a WeightFile takes from the config.json beside it. Folders hold all kinds of files by that name, so one is used
// only if it is transformers', and the weights are too.

namespace ringfuse::models {
namespace {

void require_model_named_by(const ConfigFile& config, const ModelKind& kind) {
  const bool is_gpt2 = config.text("model_type") == "gpt2";
  const std::string_view name = is_gpt2 ? "gpt2" : resnet_name_for(resnet_layout_in(config));
  if (is_gpt2 ? kind.is_gpt2 : kind.is_resnet && (kind.name == name || kind.builder_for_file != nullptr)) return;
  io::reject(config.name(), fmt::format("describes {0}, not {1}. Pass --model {0}", name, kind.name));
}

}  // namespace

void WeightFile::read_config() {
  const bool is_ours = metadata().contains(weights_format_key);
  if (is_ours ? !is_for_transformers(metadata()) : !kind_.is_gpt2 && !has_transformers_names_) return;
  std::optional<ConfigFile> config = transformers_config_beside(files_);
  if (!config) return;
  // A file of any other name may be another model's, kept in the same folder.
  const bool is_surely_described = files_.are_default_in_folder() || (has_transformers_names_ && !is_ours);
  try {
    check_supported(*config);
    if (config->text("model_type") == (kind_.is_gpt2 ? "gpt2" : "resnet")) check_config_fits(*config, shapes(), kind_);
    require_model_named_by(*config, kind_);
  } catch (const InputError&) {
    const bool has_its_width = !is_ours && kind_.is_gpt2 && config->json("model_type") == R"("gpt2")" &&
                               gpt2_size_in(*config).width == kind_.size_in_file(shapes()).width;
    if (is_surely_described || has_its_width) throw;
    return;
  }
  config_ = std::move(config);
}

/// 0 unless the config.json beside the weights gives it. One without a model_type counts if it has this width.
std::int64_t WeightFile::configured_heads(std::int64_t width) const {
  if (config_) return gpt2_size_in(*config_).heads;
  ConfigFile config;
  try {
    config = ConfigFile::read(folder() / "config.json").value_or(ConfigFile());
  } catch (const InputError&) {
    return 0;
  }
  if (config.json("n_embd") != std::to_string(width)) return 0;
  check_gpt2_arithmetic(config);
  return static_cast<std::int64_t>(
      std::clamp<double>(io::to_number(config.json("n_head")).value_or(0), 0, static_cast<double>(width)));
}

/// For weights that do not fit: the config.json says why more clearly than a missing tensor does.
void WeightFile::refuse_other_model_type() const {
  if (kind_.is_own || !files_.are_default_in_folder()) return;
  const std::optional<ConfigFile> config = transformers_config_beside(files_);
  if (!config) return;
  check_supported(*config);
  require_model_named_by(*config, kind_);
}

}  // namespace ringfuse::models
