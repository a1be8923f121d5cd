#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ringfuse::data {

/// A thread pool for one caller, who takes part as worker 0.
class Workers {
 public:
  /// `on_start` runs first on each new thread.
  Workers(int count, const std::function<void()>& on_start);
  ~Workers();

  /// Calls `work(task, worker)` for each task below `tasks`, and returns when all are done. `work` must not throw.
  void run(std::int64_t tasks, const std::function<void(std::int64_t, int)>& work);

 private:
  void serve(int worker);
  void take_tasks(std::unique_lock<std::mutex>& lock, int worker);
  void stop();

  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::condition_variable all_done_;
  const std::function<void(std::int64_t, int)>* work_ = nullptr;
  std::int64_t tasks_ = 0;
  std::int64_t started_ = 0;
  std::int64_t done_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace ringfuse::data
