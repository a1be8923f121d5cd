#pragma once

#include <stdexcept>

namespace ringfuse::launch {

/// Another job has taken the lock of --out. It is not an Error, so that no code mistakes it for a failed write and
/// trains on.
class FolderLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ringfuse::launch
