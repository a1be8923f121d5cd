#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/models/config_file.hpp>

// The rotary embedding's settings in a config of transformers. Both functions throw InputError.

namespace ringfuse::models {

/// Checks the settings, in either spelling, and copies them as rope_theta and rope_scaling. transformers 4 and 5 both
/// read those. `context` is the config's max_position_embeddings.
void copy_rope_settings(const ConfigFile& config, std::int64_t context, ConfigFile& settings);

/// The arguments of `ops::rotary_tables`.
struct Rope {
  std::vector<float> inverse_frequencies;
  float scale = 1;
};

/// From settings as `copy_rope_settings` writes them.
Rope rope_for(const ConfigFile& settings, std::int64_t head_size);

}  // namespace ringfuse::models
