#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::data {

/// Only this many skipped samples are sure to be reported by name.
inline constexpr std::int64_t max_named_skips = 10;

/// A sample cannot be decoded, and skipping is off.
class CorruptSample : public InputError {
 public:
  using InputError::InputError;
};

struct ReadOptions {
  int workers = 1;
  bool skips_corrupt = false;
  std::function<void()> on_thread_start{};
  std::function<void()> on_progress{};                                  ///< Called on any of the threads.
  const char* remedy = "Replace or remove it, or pass --skip-corrupt";  ///< Ends a CorruptSample's message.
};

/// Reads the samples of a batch in parallel, on worker threads.
class BatchReader {
 public:
  BatchReader(const Dataset& dataset, const ReadOptions& options);

  /// Writes the samples without gaps, and returns a reason for each skipped one. Rethrows the error of the first bad
  /// sample.
  std::vector<std::string> gather(std::span<const std::int64_t> samples, std::int64_t epoch, std::byte* inputs,
                                  std::int32_t* labels);

  /// The positions in the latest batch of the samples that were skipped.
  const std::vector<std::int64_t>& skipped_positions() const { return skipped_positions_; }

  /// Makes `gather` return soon, with an unusable result. Any thread may call it.
  void cancel() { is_cancelled_ = true; }

 private:
  const Dataset& dataset_;
  ReadOptions options_;
  std::int64_t skipped_so_far_ = 0;
  std::vector<std::int64_t> skipped_positions_;
  std::size_t input_bytes_;
  std::size_t label_count_;
  std::int64_t samples_per_task_;
  std::atomic<bool> is_cancelled_ = false;
  std::vector<Scratch> scratch_;
  Workers workers_;
};

}  // namespace ringfuse::data
