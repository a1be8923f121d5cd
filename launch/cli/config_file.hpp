#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringfuse::launch {

struct ConfigEntry {
  int line = 0;
  std::string name;
  std::optional<std::string> value;
};

/// Reads lines of `name = value`, of at most 1 MiB in all. Boost's reader is not used for this: it cuts a path at a
/// '#', keeps quotes and byte-order marks, and reports no line numbers. Throws InputError.
std::vector<ConfigEntry> read_config_file(const std::string& path);

}  // namespace ringfuse::launch
