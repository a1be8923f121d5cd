#include <algorithm>
#include <system_error>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::data {

Workers::Workers(int count, const std::function<void()>& on_start) {
  try {
    for (int worker = 1; worker < count; ++worker) {
      threads_.emplace_back([this, worker, on_start] {
        if (on_start) on_start();
        serve(worker);
      });
    }
  } catch (const std::system_error& error) {
    stop();
    throw Error(fmt::format("cannot start {} threads for the input: {}. Lower --workers", count, error.what()));
  }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  has_tasks_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::serve(int worker) {
  for (std::unique_lock lock(mutex_); !stopping_; take_tasks(lock, worker))
    has_tasks_.wait(lock, [&] { return stopping_ || started_ < tasks_; });
}

void Workers::take_tasks(std::unique_lock<std::mutex>& lock, int worker) {
  while (started_ < tasks_) {
    const std::int64_t task = started_++;
    lock.unlock();
    (*work_)(task, worker);
    lock.lock();
    if (++done_ == tasks_) all_done_.notify_one();
  }
}

void Workers::run(std::int64_t tasks, const std::function<void(std::int64_t, int)>& work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  tasks_ = tasks;
  started_ = done_ = 0;
  for (std::int64_t woken = 0; woken < std::min(tasks - 1, std::ssize(threads_)); ++woken) has_tasks_.notify_one();
  take_tasks(lock, 0);
  all_done_.wait(lock, [&] { return done_ == tasks_; });
}

}  // namespace ringfuse::data
