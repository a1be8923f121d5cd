#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ringfuse::launch {

/// The flags of `generate` alone. What is unset comes from the model's folder, else from the defaults.
struct GenerateConfig {
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::optional<std::int64_t> max_new_tokens;
  bool ignores_eos = false;

  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
};

}  // namespace ringfuse::launch
