#pragma once

#include <cstdint>
#include <deque>
#include <memory>

namespace ringfuse::comm {

/// Distinguishes saving or loading from logging, by the I/O rate. The caller supplies the time.
class IoRate {
 public:
  static constexpr double min_bytes_per_s = 2048;

  /// The rate is a mean over `window` seconds, so that a log which is flushed in blocks does not reach it.
  explicit IoRate(double window) : window_(window) {}

  /// Adds the bytes of the last `elapsed` seconds. Returns whether there were any, and the mean rate reaches the
  /// minimum.
  bool add(double elapsed, std::int64_t bytes);

 private:
  struct Sample {
    double time = 0;
    std::int64_t bytes = 0;
  };

  double window_;
  double time_ = 0;
  std::deque<Sample> samples_;
};

/// Detects that this process is reading or writing files, in code that does not report progress, such as torch.save.
class IoMonitor {
 public:
  explicit IoMonitor(double window);

  /// Returns whether there was I/O between the last two samples, and starts the next sample. That runs on a detached
  /// thread, since the file system may hang.
  bool is_active();

 private:
  struct Sampler;

  std::shared_ptr<Sampler> sampler_;
};

}  // namespace ringfuse::comm
