#pragma once

#include <filesystem>
#include <string_view>

namespace ringfuse::testing {

/// The first letter picks a reader, and the rest is its input. Returns whether that was accepted; anything but an
/// InputError passes through. `folder` is for its files.
bool try_reader(std::string_view input, const std::filesystem::path& folder);

}  // namespace ringfuse::testing
