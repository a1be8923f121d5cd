#pragma once

#include <string>

namespace ringfuse::launch {

/// The flags of `generate` alone.
struct GenerateConfig {
  std::string prompt;
};

}  // namespace ringfuse::launch
