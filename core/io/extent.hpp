#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <ringfuse/core/io/file.hpp>

// Reading data without holding it. Bad content is an InputError.

namespace ringfuse::io {

/// Gives the next bytes, and returns how many: fewer than asked for only at the end.
using Source = std::function<std::size_t(std::span<std::byte>)>;

/// A stretch of an open file. Safe to read from several threads.
struct Extent {
  std::shared_ptr<const File> file;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::string name;  ///< For messages.

  void read(std::int64_t at, std::span<std::byte> out) const;

  /// Up to `count` bytes.
  std::string text(std::int64_t at, std::int64_t count) const;

  Extent part(std::int64_t at, std::int64_t count) const { return {file, offset + at, count, name}; }
  Source source() const;
};

/// How many files this process may have open. The first call raises its soft limit.
std::int64_t most_open_files();

/// All of a regular file.
Extent open_extent(const std::filesystem::path& path);

/// What is written to a named pipe. It gives up after `patience` seconds without data, or never if that is 0.
Source open_pipe(const std::filesystem::path& path, double patience);

/// Takes up to `count` bytes.
std::string take(const Source& source, std::size_t count);

/// Puts bytes that were taken back in front.
Source with_prefix(std::string prefix, Source rest);

/// `fault` goes on from the name, as in "is empty".
[[noreturn]] void refuse(std::string_view name, std::string_view fault);

/// The same, with the advice to get the file again.
[[noreturn]] void refuse_damaged(std::string_view name, std::string_view fault);

}  // namespace ringfuse::io
