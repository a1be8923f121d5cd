#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::data {

/// Later ones may go without their name.
inline constexpr std::int64_t most_named_skips = 10;

class CorruptSample : public InputError {
 public:
  using InputError::InputError;
};

struct ReadOptions {
  int workers = 1;
  bool skips_corrupt = false;
  std::function<void()> on_thread_start{};
  std::function<void()> on_progress{};                                  ///< Called on any of the threads.
  const char* remedy = "Replace or remove it, or pass --skip-corrupt";  ///< For a corrupt sample.
};

/// Reads the samples of a batch side by side.
class BatchReader {
 public:
  BatchReader(const Dataset& dataset, const ReadOptions& options);

  /// Writes them one after the other, and returns why any were skipped. Throws what the first bad one threw.
  std::vector<std::string> gather(std::span<const std::int64_t> samples, std::int64_t epoch, std::byte* inputs,
                                  std::int32_t* labels);

  /// From any thread: `gather` returns soon, with nothing of use.
  void cancel() { is_cancelled_ = true; }

 private:
  const Dataset& dataset_;
  ReadOptions options_;
  std::int64_t skipped_so_far_ = 0;
  std::size_t input_bytes_;
  std::size_t label_count_;
  std::int64_t samples_per_task_;
  std::atomic<bool> is_cancelled_ = false;
  std::vector<Room> rooms_;
  Workers workers_;
};

}  // namespace ringfuse::data
