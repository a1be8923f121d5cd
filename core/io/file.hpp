#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <ringfuse/core/io/storage.hpp>

// Files are read and never mapped, since a mapping turns a failing disk or a shrinking file into a signal.

namespace ringfuse::io {

/// Read-only bytes, and whatever keeps them alive.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> view;

  std::string_view text() const { return {reinterpret_cast<const char*>(view.data()), view.size()}; }
};

/// An open file descriptor. Failed opens and reads are retried. Writes are not: after a failed sync the kernel may have
/// dropped the data, so the whole file must be written again, as `write_file` does.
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

  /// Returns the size, and records it with the modification time. Call it once, before other threads read. Throws
  /// InputError unless the file is a regular one.
  std::int64_t measure();

  /// Returns how many bytes there were: fewer than asked for only at the end. Safe to call from several threads.
  std::size_t read_at(std::int64_t offset, std::span<std::byte> out) const;

  void write_at(std::int64_t offset, std::string_view bytes) const;

  /// Both write sequentially.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Writes with O_DIRECT, which spares the processor and the page cache, for a new file that will not be read soon.
  /// Falls back to `write` unless the bytes are page-aligned and the file system supports it.
  void write_direct(std::span<const std::byte> bytes);
  static constexpr std::size_t page = 4096;

  void truncate(std::int64_t size) const;
  void sync() const;
  int descriptor() const { return descriptor_; }

 private:
  void reopen() const;

  std::filesystem::path path_;
  int descriptor_;
  std::pair<std::int64_t, std::int64_t> size_and_time_{-1, 0};  ///< As measured.
  std::size_t unsynced_bytes_ = 0;
};

// Both need a regular file.
Bytes read_whole(const std::filesystem::path& path);
std::string read_start(const std::filesystem::path& path, std::size_t max_bytes);

bool have_same_contents(const std::filesystem::path& first, const std::filesystem::path& second);

/// Writes a file's whole contents. After a failure it is called again, with an empty file.
using ContentWriter = std::function<void(File&)>;

/// Creates or empties the file, fills it and syncs it.
void write_file(const std::filesystem::path& path, const ContentWriter& fill);

/// The name under which a file is written, until it is whole. No user's file has such a name.
inline std::filesystem::path partial_path(std::filesystem::path path) { return path.concat(".ringfuse.partial"); }

/// Called with the temporary file's path, just before the rename. It may throw to cancel the write.
using BeforeCommit = std::function<void(const std::filesystem::path& written)>;

/// The file appears under its name whole and synced, or not at all.
void write_atomically(const std::filesystem::path& path, const ContentWriter& fill,
                      const BeforeCommit& before_commit = {});
void write_atomically(const std::filesystem::path& path, std::string_view text);

}  // namespace ringfuse::io
