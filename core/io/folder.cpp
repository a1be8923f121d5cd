#include <algorithm>
#include <cstdio>
#include <memory>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>

namespace ringfuse::io {
namespace {

namespace fs = std::filesystem;

FileType type_of(mode_t mode) {
  if (S_ISREG(mode)) return FileType::regular;
  if (S_ISDIR(mode)) return FileType::folder;
  if (S_ISLNK(mode)) return FileType::link;
  return S_ISFIFO(mode) ? FileType::pipe : FileType::other;
}

FileStatus query_status(const fs::path& path, bool follows_links) {
  struct stat status {};
  const int count = call_with_retries(Action::read, path, [&] {
    if ((follows_links ? stat(path.c_str(), &status) : lstat(path.c_str(), &status)) == 0) return 1;
    return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == ELOOP ? 0 : -1;
  });
  return count == 0 ? FileStatus() : FileStatus{type_of(status.st_mode), status.st_size, status.st_dev, status.st_ino};
}

/// The type is `none` where the file system does not tell it.
std::vector<FolderEntry> read_entries(const fs::path& folder) {
  const auto close_listing = [&](DIR* listing) {
    const WatchedCall closing(Action::list, folder);
    closedir(listing);
  };
  std::unique_ptr<DIR, decltype(close_listing)> listing(nullptr, close_listing);
  call(Action::list, folder, [&] {
    listing.reset(opendir(folder.c_str()));
    return listing ? 0 : -1;
  });
  const dirent* entry = nullptr;
  const auto read_next = [&] {
    errno = 0;
    entry = readdir(listing.get());
    return entry != nullptr ? 1 : errno == 0 ? 0 : -1;
  };
  std::vector<FolderEntry> entries;
  while (call(Action::list, folder, read_next) > 0) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    entries.push_back(
        {std::string(name), entry->d_type == DT_UNKNOWN ? FileType::none : type_of(DTTOIF(entry->d_type))});
  }
  return entries;
}

}  // namespace

FileStatus status_of(const fs::path& path) { return query_status(path, /*follows_links=*/true); }
FileStatus link_status_of(const fs::path& path) { return query_status(path, /*follows_links=*/false); }

std::vector<FolderEntry> list_folder(const fs::path& folder) {
  std::vector<FolderEntry> entries = with_retries([&] { return read_entries(folder); });
  for (FolderEntry& entry : entries) {
    if (entry.type == FileType::none) entry.type = link_status_of(folder / entry.name).type;
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void create_folders(const fs::path& folder) {
  if (folder.empty() || status_of(folder).type == FileType::folder) return;
  if (folder.has_relative_path()) create_folders(folder.parent_path());
  call_with_retries(Action::write, folder,
                    [&] { return mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST ? 0 : -1; });
  if (status_of(folder).type != FileType::folder) throw StorageError(Action::write, folder, ENOTDIR);
}

void rename_path(const fs::path& from, const fs::path& to) {
  bool was_tried = false;
  with_retries([&] {
    // Over a network, a call may take effect and fail all the same.
    if (std::exchange(was_tried, true) && link_status_of(from).type == FileType::none && path_exists(to)) return;
    call(Action::rename, from, [&] { return std::rename(from.c_str(), to.c_str()); });
  });
}

fs::path unused_path(const fs::path& path) {
  fs::path unused = path;
  for (int number = 1; link_status_of(unused).type != FileType::none; ++number)
    unused.replace_filename(fmt::format("{}.{}{}", path.stem().string(), number, path.extension().string()));
  return unused;
}

void remove_file(const fs::path& path) {
  call_with_retries(Action::remove, path, [&] { return unlink(path.c_str()) == 0 || errno == ENOENT ? 0 : -1; });
}

void remove_folder_if_empty(const fs::path& folder) {
  call_with_retries(Action::remove, folder, [&] {
    return rmdir(folder.c_str()) == 0 || errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST ? 0 : -1;
  });
}

void sync_folder(const fs::path& folder) {
  with_retries([&] { File(folder, O_RDONLY).sync(); });
}

std::int64_t free_bytes(const fs::path& folder) {
  struct statvfs status {};
  call_with_retries(Action::read, folder, [&] { return statvfs(folder.c_str(), &status); });
  return static_cast<std::int64_t>(status.f_bavail * status.f_frsize);
}

}  // namespace ringfuse::io
