#pragma once

#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::io {

/// Opens a split's files on demand. It keeps at most a third of the allowed descriptors, which leaves the rest to the
/// other split and the network. Thread-safe.
class OpenFiles {
 public:
  /// Ranges that are already open stay open. The others need only a name.
  explicit OpenFiles(std::vector<FileRange> files) : files_(std::move(files)) {}

  FileRange at(std::size_t index);

 private:
  std::mutex mutex_;
  std::vector<FileRange> files_;
  std::deque<std::size_t> opened_;
};

}  // namespace ringfuse::io
