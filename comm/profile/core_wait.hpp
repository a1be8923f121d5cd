#pragma once

namespace ringfuse::comm {

/// Reads how long a thread has been ready to run without getting a core.
class CoreWait {
 public:
  /// For the calling thread.
  CoreWait();
  ~CoreWait();
  CoreWait(const CoreWait&) = delete;
  CoreWait& operator=(const CoreWait&) = delete;

  /// Since the thread began. It stays 0 under a kernel that does not count this.
  double seconds() const;

 private:
  int descriptor_;
};

}  // namespace ringfuse::comm
