#pragma once

#include <cerrno>
#include <filesystem>
#include <system_error>

#include <ringfuse/core/io/storage.hpp>

namespace ringfuse::launch {

/// The absolute path with symbolic links resolved. Its last components need not exist.
inline std::filesystem::path resolved_path(const std::filesystem::path& path) {
  std::filesystem::path resolved;
  io::call_with_retries(io::Action::read, path, [&] {
    std::error_code failure;
    resolved = weakly_canonical(absolute(path), failure);
    errno = failure.value();
    return failure ? -1 : 0;
  });
  return resolved;
}

}  // namespace ringfuse::launch
