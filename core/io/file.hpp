#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ringfuse::io {

/// Read-only bytes, and whatever keeps them alive.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> view;

  std::string_view text() const { return {reinterpret_cast<const char*>(view.data()), view.size()}; }
};

/// Maps a regular file, so that the ranks of a node share one copy and only what is used is read. Throws InputError.
Bytes map_file(const std::filesystem::path& path);

/// Reads a whole file. Unlike a mapping, that turns a failing disk into an Error and not into a signal.
Bytes read_whole(const std::filesystem::path& path);

/// An open file descriptor. Failures throw an Error with the file's name and the system's reason.
class File {
 public:
  /// `flags` are those of open(2).
  File(std::filesystem::path path, int flags);

  struct Adopt {
    int descriptor;
  };
  File(Adopt open, std::filesystem::path path) : path_(std::move(path)), descriptor_(open.descriptor) {}

  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  void write(std::span<const std::byte> bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }

  /// For a new file that will not be read soon. The disk then takes the bytes straight from memory, which spares the
  /// processor and the cache. It is a plain `write` unless they start on a page and the file system can do that.
  void write_past_cache(std::span<const std::byte> bytes) const;
  static constexpr std::size_t page = 4096;

  void sync() const;
  int descriptor() const { return descriptor_; }

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A file that appears under its name whole and synced, or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();

  const File& file() const { return file_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_path_;
  File file_;
};

void write_atomically(const std::filesystem::path& path, std::string_view text);

/// Makes the names in a folder as durable as `File::sync` makes a file's contents.
void sync_folder(const std::filesystem::path& path);

/// The system's words for the current errno.
std::string last_system_error();

}  // namespace ringfuse::io
