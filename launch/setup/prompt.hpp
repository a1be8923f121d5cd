#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/launch/setup/generation_settings.hpp>
#include <ringfuse/launch/setup/language_model.hpp>

namespace ringfuse::launch {

/// A prompt, and how far to continue it. Together they fit the model's context.
struct Prompt {
  std::vector<std::int32_t> tokens;  ///< Never empty.
  std::int64_t max_new_tokens = 0;
  std::string_view limit{};  ///< What set `max_new_tokens`, as in "the context".
};

/// Throws InputError.
Prompt prepare_prompt(const GenerateConfig& config, const SavedLanguageModel& model,
                      const GenerationSettings& settings);

}  // namespace ringfuse::launch
