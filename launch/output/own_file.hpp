#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// A name does not show that ringfuse wrote a file: users have a results.csv too. How the file begins does.

namespace ringfuse::launch {

/// Up to `bytes` from the start of a regular file; empty if there is none.
std::string start_of_file(const std::filesystem::path& path, std::size_t bytes);

/// Is given the first 4 KiB of a file.
using FileSignature = std::function<bool(std::string_view start)>;

/// Whether nothing has the name, or a file that is empty or has the signature. A link is never ours.
bool may_overwrite(const std::filesystem::path& path, const FileSignature& is_ours);

/// Throws an InputError unless so.
void require_overwritable(const std::filesystem::path& path, const FileSignature& is_ours);

}  // namespace ringfuse::launch
