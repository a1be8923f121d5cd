#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/comm/engine/engine.hpp>

namespace ringfuse::comm {

/// Collectives that all ranks start in the same order, as those of one NCCL stream, so that none is negotiated. Unlike
/// a GradientExchange's, the order may differ from step to step. One thread calls the methods.
///
/// Each start returns a number to wait for. Its tensors count as written by what is queued on the compute stream, and
/// are kept until the wait.
class CollectiveQueue {
 public:
  /// Collective. With `capacity` collectives in flight, a start waits for the oldest. The engine must outlive it.
  /// Without an engine nothing is sent, as an estimate of memory wants.
  CollectiveQueue(Engine* engine, std::size_t capacity);
  ~CollectiveQueue();
  CollectiveQueue(const CollectiveQueue&) = delete;
  CollectiveQueue& operator=(const CollectiveQueue&) = delete;

  /// Averages fp32 values, of which rank r gets part r. All parts have the size of `output`.
  std::int64_t reduce_scatter(const Tensor& input, const Tensor& output, DType wire, const std::string& description);

  /// In place: rank r has written part r.
  std::int64_t all_gather(const Tensor& whole, const std::string& description);
  std::int64_t all_reduce(const Tensor& values, ReduceOp op, const std::string& description);

  /// The largest of all ranks' values. It passes through host memory, so waiting for it does not wait for a GPU.
  std::int64_t start_max(std::int32_t own, const std::string& description);
  std::int32_t wait_for_max(std::int64_t number);

  /// Later work on the compute stream sees the results of this collective and of all before it.
  void wait(std::int64_t number);
  void wait_for_all() { wait(started_ - 1); }

  /// Has the engine's thread run what was started. Call it before going on with other work; a wait needs none.
  void flush();

 private:
  BucketSchedule::Bucket& slot(std::int64_t number) {
    return schedule_.buckets[number % std::ssize(schedule_.buckets)];
  }
  std::int64_t start(Work work, const Tensor& input, const Tensor& output, const std::string& description,
                     bool is_on_host = false);

  Engine* engine_;
  BucketSchedule schedule_{.is_queue = true};
  std::int64_t started_ = 0;
  std::int64_t flushed_ = 0;
  std::int64_t waited_ = 0;
  std::int32_t latest_own_ = 0;
};

}  // namespace ringfuse::comm
