#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <ringfuse/core/io/storage.hpp>

// Replaces std::filesystem's calls, which have no deadline and no retries, and make a failure look like a missing file.

namespace ringfuse::io {

enum class FileType : std::uint8_t { none, regular, folder, link, pipe, other };

struct FileStatus {
  FileType type = FileType::none;
  std::int64_t size = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
};

/// Follows links, as stat does.
FileStatus status_of(const std::filesystem::path& path);
inline bool path_exists(const std::filesystem::path& path) { return status_of(path).type != FileType::none; }

/// Does not follow links, as lstat.
FileStatus link_status_of(const std::filesystem::path& path);

struct FolderEntry {
  std::string name;
  FileType type = FileType::none;  ///< Links are not followed.
};

/// Sorted by name.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder);

/// Like mkdir -p.
void create_folders(const std::filesystem::path& folder);

/// Replaces any file at `to`.
void rename_path(const std::filesystem::path& from, const std::filesystem::path& to);

/// The first of "a.json", "a.1.json", "a.2.json" and so on that is not taken.
std::filesystem::path unused_path(const std::filesystem::path& path);

// Both succeed if the path does not exist.
void remove_file(const std::filesystem::path& path);
void remove_folder_if_empty(const std::filesystem::path& folder);

/// Makes the names in a folder as durable as `File::sync` makes a file's contents.
void sync_folder(const std::filesystem::path& folder);

/// The free space on the folder's file system. A quota may allow less.
std::int64_t free_bytes(const std::filesystem::path& folder);

}  // namespace ringfuse::io
