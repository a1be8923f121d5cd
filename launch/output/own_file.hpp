#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// Keeps ringfuse from overwriting a user's file. A name does not show who wrote a file, since users have a results.csv
// too; its first bytes do.

namespace ringfuse::launch {

/// Whether the path holds anything to lose. An empty file does not.
bool has_contents(const std::filesystem::path& path);

/// Up to `bytes` from the start of a regular file; empty if there is none.
std::string start_of_file(const std::filesystem::path& path, std::size_t bytes);

/// Tells from a file's first 4 KiB whether ringfuse wrote it.
using FileSignature = std::function<bool(std::string_view start)>;

/// Whether the path is unused, or is a file that is empty or has the signature. A link is never overwritten.
bool may_overwrite(const std::filesystem::path& path, const FileSignature& is_ours);

/// Throws InputError unless `may_overwrite`.
void require_overwritable(const std::filesystem::path& path, const FileSignature& is_ours);

/// Renames a file that is in the way to `wanted`, or to a numbered variant of it. Returns a warning that says so.
std::string rename_existing(const std::filesystem::path& path, const std::filesystem::path& wanted);

/// Throws the InputError for a file that is in the way. `reason` is as in "is not from this run".
[[noreturn]] void throw_not_overwritten(const std::filesystem::path& path, std::string_view reason);

}  // namespace ringfuse::launch
