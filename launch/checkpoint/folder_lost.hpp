#pragma once

#include <stdexcept>

namespace ringfuse::launch {

/// Thrown when another job has taken over the lock of --out. It is not an Error, so that no code mistakes it for a
/// failed write and keeps training.
class FolderLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ringfuse::launch
