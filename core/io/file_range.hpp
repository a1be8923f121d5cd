#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <ringfuse/core/io/file.hpp>

// Reads files in pieces, without loading them whole. Bad content is an InputError.

namespace ringfuse::io {

/// A sequential reader. It fills the span and returns the byte count, which is smaller only at the end.
using Source = std::function<std::size_t(std::span<std::byte>)>;

/// A byte range of an open file. Safe to read from several threads.
struct FileRange {
  std::shared_ptr<const File> file;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::string name;  ///< For messages.

  void read(std::int64_t at, std::span<std::byte> out) const;

  /// Up to `count` bytes.
  std::string text(std::int64_t at, std::int64_t count) const;

  FileRange slice(std::int64_t at, std::int64_t count) const { return {file, offset + at, count, name}; }
  Source source() const;
};

/// How many files this process may have open. The first call raises its soft limit.
std::int64_t max_open_files();

/// Opens a regular file, as one range.
FileRange open_file_range(const std::filesystem::path& path);

/// Reads a named pipe. It fails after `timeout` seconds without data; 0 waits for ever.
Source open_pipe(const std::filesystem::path& path, double timeout);

std::string read_up_to(const Source& source, std::size_t count);

/// A source that gives `prefix` and then `rest`, to put back bytes that were already read.
Source with_prefix(std::string prefix, Source rest);

/// Throws InputError with the message "NAME PROBLEM", as in "train.csv is empty".
[[noreturn]] void reject(std::string_view name, std::string_view problem);

/// Like `reject`, and adds the advice to copy or download the file again.
[[noreturn]] void reject_damaged(std::string_view name, std::string_view problem);

}  // namespace ringfuse::io
