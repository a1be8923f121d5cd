#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <ringfuse/comm/fusion_plan.hpp>
#include <ringfuse/comm/route.hpp>

namespace ringfuse::comm {

class Backoff;

/// Averages gradients over the ranks on a background thread, bucket by bucket, while backward goes on. The ranks agree
/// on the plan once; after that a step negotiates nothing. One thread calls the methods.
class Engine {
 public:
  /// Collective. Throws a JobError if the ranks' plans differ.
  Engine(World& world, Device& device, FusionPlan plan, std::int64_t scalar_count, Route route = Route::mpi);
  ~Engine();

  const FusionPlan& plan() const { return plan_; }

  /// The flat fp32 buffer that the plan lays out.
  const Tensor& gradients() const { return gradients_; }

  /// Figures of the step, such as its loss. They follow the last bucket, always in fp32.
  const Tensor& scalars() const { return scalars_; }

  /// Says that the tensor's gradient has been queued on the compute stream, and will be left alone until `finish_step`.
  void mark_ready(std::size_t tensor);
  bool is_ready(std::size_t tensor) const { return tracker_.is_ready(tensor); }

  /// Call when all tensors are ready and the scalars are written. Later work on the compute stream sees the averages.
  /// Rethrows what the background thread threw.
  void finish_step();

  /// Rethrows it too. A GPU reduces after `finish_step` has returned, and a failure ends its work with garbage; so call
  /// this after waiting for results, before trusting them.
  void check();

 private:
  void launch_up_to(std::size_t count);
  void serve();
  bool serve_step(Reducer::Progress& progress);
  std::optional<std::size_t> await_work(Reducer::Progress progress, std::size_t started, const Backoff& backoff);

  FusionPlan plan_;
  BucketTracker tracker_;
  Stream& compute_;
  Tensor gradients_;
  Tensor scalars_;
  std::vector<std::unique_ptr<Event>> ready_;
  std::vector<Reduction>
      reductions_;  ///< The buckets, then the scalars. None for one rank, which needs no thread either.
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> reduced_;
  std::unique_ptr<Reducer> reducer_;

  std::mutex mutex_;
  std::condition_variable launched_changed_;
  std::condition_variable step_ended_;
  std::size_t launched_ = 0;  ///< Reductions of this step. The caller raises it; the thread zeroes it to end the step.
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace ringfuse::comm
