#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/watchdog/storage_watch.hpp>
#include <ringfuse/core/io/storage.hpp>

namespace ringfuse::comm {

StorageWatch::StorageWatch(Options options) : options_(std::move(options)) {
  if (options_.timeout <= 0) options_.timeout = HUGE_VAL;
  // A rank must stop retrying a failed call before the others consider it stalled.
  io::set_retry_seconds(std::min(io::default_retry_seconds, options_.timeout / 2));
  ticker_.emplace([this](double elapsed) { return tick(elapsed); });
}

std::optional<double> StorageWatch::tick(double elapsed) {
  const double period = std::min(1.0, options_.timeout / 24);
  running_ += elapsed;
  awake_ = elapsed > period + 2 ? 0 : awake_ + elapsed;
  const io::PendingCall call = io::longest_call().value_or(io::PendingCall());
  const double waited = std::min(call.seconds, awake_) - options_.delay;
  const auto describe = [&] { return fmt::format("{} has not returned for {:.0f} s", call.description, call.seconds); };

  const bool is_late = options_.time_limit && running_ > *options_.time_limit && waited > io::retry_seconds();
  if (waited >= options_.timeout || is_late) {
    // Exit even if reporting blocks: the job's output may be on the file system that hangs.
    std::thread([] {
      std::this_thread::sleep_for(std::chrono::seconds(6));
      std::_Exit(1);
    }).detach();
    options_.end(fmt::format(
        "{}. Check the file system, and run the command again{}", describe(),
        is_late ? "; the time limit has passed" : "; or allow more time with " + options_.warnings.setting));
    std::_Exit(1);
  }
  const bool is_slow = waited >= std::min(options_.warnings.after, options_.timeout / 2) && options_.delay == 0;
  if (!std::exchange(has_warned_, is_slow) && is_slow) {
    const std::string deadline =
        std::isinf(options_.timeout) ? "keeps waiting" : fmt::format("ends after {:g} s", options_.timeout);
    std::thread(options_.warn, fmt::format("{}. The job {}", describe(), deadline)).detach();
  }
  return period;
}

}  // namespace ringfuse::comm
