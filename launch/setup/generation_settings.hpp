#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/core/cpu/token_sampler.hpp>
#include <ringfuse/launch/config/generate_config.hpp>
#include <ringfuse/launch/setup/language_model.hpp>

namespace ringfuse::launch {

struct GenerationSettings {
  cpu::Sampling sampling;
  std::optional<std::int32_t> begin_token{};
  std::vector<std::int64_t> end_tokens{};

  /// The folder's limits, which --max-new-tokens overrides; 0 if it has none. The second includes the prompt.
  std::int64_t max_new_tokens = 0;
  std::int64_t max_length = 0;
};

/// Takes each setting from its flag, else from the generation_config.json beside the weights, or without one from
/// config.json. Throws InputError for a setting there that would change the text and that is not implemented.
GenerationSettings read_generation_settings(const SavedLanguageModel& saved, const GenerateConfig& config);

}  // namespace ringfuse::launch
