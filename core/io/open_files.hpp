#pragma once

#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include <ringfuse/core/io/extent.hpp>

namespace ringfuse::io {

/// Opens the files of a data set as they are needed, and leaves most of the descriptors to the other part and the
/// network. Thread-safe.
class OpenFiles {
 public:
  /// Those with a file stay open, and the others have only a name.
  explicit OpenFiles(std::vector<Extent> files) : files_(std::move(files)) {}

  Extent at(std::size_t index);

 private:
  std::mutex mutex_;
  std::vector<Extent> files_;
  std::deque<std::size_t> opened_;
};

}  // namespace ringfuse::io
