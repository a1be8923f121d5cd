#pragma once

#include <cstdint>
#include <deque>
#include <memory>

namespace ringfuse::comm {

/// Tells a save or a load from a log, by its rate. It has no clock.
class FileRate {
 public:
  static constexpr double least_bytes_per_s = 2048;

  /// The rate is a mean over `window` seconds, so that a log which is flushed in blocks does not reach it.
  explicit FileRate(double window) : window_(window) {}

  /// Takes the bytes of the `elapsed` seconds since the last call. Returns whether there were any, at that rate.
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

/// Sees whether this process reads or writes files, in code that cannot say so.
class FileWatch {
 public:
  explicit FileWatch(double window);

  /// Whether they moved between the last two looks, and starts the next look. That has a thread of its own, which
  /// nobody waits for, since the file system may hang.
  bool files_move();

 private:
  struct Looks;

  std::shared_ptr<Looks> looks_;
};

}  // namespace ringfuse::comm
