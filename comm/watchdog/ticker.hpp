#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace ringfuse::comm {

/// A thread that calls `tick` with the seconds since the last call, and then sleeps for the seconds that `tick`
/// returns. It stops when `tick` returns nothing.
class Ticker {
 public:
  using Tick = std::function<std::optional<double>(double elapsed)>;

  explicit Ticker(Tick tick) : tick_(std::move(tick)), thread_(&Ticker::run, this) {}

  ~Ticker() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    stopped_.notify_one();
    thread_.join();
  }

 private:
  using Seconds = std::chrono::duration<double>;

  void run() {
    for (auto last = std::chrono::steady_clock::now();;) {
      const auto now = std::chrono::steady_clock::now();
      const std::optional<double> pause = tick_(Seconds(now - std::exchange(last, now)).count());
      std::unique_lock lock(mutex_);
      if (!pause || stopped_.wait_for(lock, Seconds(*pause), [this] { return stopping_; })) return;
    }
  }

  Tick tick_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ringfuse::comm
