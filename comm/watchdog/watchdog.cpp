#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <pthread.h>

#include <ringfuse/comm/watchdog/io_counters.hpp>
#include <ringfuse/comm/watchdog/watchdog.hpp>

namespace ringfuse::comm {

Watchdog::Watchdog(World& world, Options options)
    : world_(world),
      options_(std::move(options)),
      transport_(world.duplicate_transport()),
      mailbox_(transport_->open_mailbox()),
      detector_(
          {world.rank(), world.size()}, [&world](int rank) { return world.name_of(rank); }, options_.timeout,
          options_.warnings),
      io_monitor_(std::min(60.0, options_.timeout / 2)),
      since_beat_(detector_.period()) {
  pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  ticker_.emplace([this](double elapsed) { return tick(elapsed); });
}

void Watchdog::leave() {
  ticker_.reset();
  detector_.leave(outgoing_);
  mailbox_->exchange(outgoing_, incoming_);
}

std::optional<double> Watchdog::tick(double elapsed) {
  IoCounters::ignore_this_thread();
  StallDetector::Result result;
  try {
    since_beat_ += elapsed;
    if (since_beat_ >= detector_.period()) result = beat(std::exchange(since_beat_, 0));
    mailbox_->exchange(outgoing_, incoming_);
  } catch (const std::exception& error) {
    result.error = fmt::format("{}: {}", world_.name_of(world_.rank()), error.what());
  }
  if (result.warning) options_.warn(*result.warning);
  if (result.error) {
    options_.end(*result.error, result.culprit);
    return std::nullopt;
  }
  // A new connection takes several polls at both ends.
  const double rest = detector_.period() - since_beat_;
  return mailbox_->is_sending() ? std::min(rest, 0.01) : rest;
}

StallDetector::Result Watchdog::beat(double elapsed) {
  // MPI delivers a message only in the poll after the one that read it.
  for (int poll = 0; poll < 2; ++poll) {
    if (!mailbox_->exchange(outgoing_, incoming_)) return detector_.skip_beat(elapsed);
  }
  Activity& activity = world_.activity();
  StallDetector::LocalState local{activity.snapshot()};
  local.is_computing = is_computing(elapsed, local.activity);
  local.is_doing_io = detector_.has_query() && io_monitor_.is_active();
  local.find_missing = [&activity](const Awaited& awaited) { return activity.find_missing(awaited); };
  return detector_.beat(elapsed, local, std::exchange(incoming_, {}), outgoing_);
}

bool Watchdog::is_computing(double elapsed, const Activity::Snapshot& activity) {
  timespec time{};
  if (clock_gettime(cpu_clock_, &time) != 0) return false;
  const double now = static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  const double used = now - std::exchange(cpu_time_, now);
  // The threshold is low, since a rank may share its core with many. A loop that sleeps and polls stays below it.
  return !std::exchange(was_blocked_, activity.is_blocked) && !activity.is_blocked && used > 0.02 * elapsed;
}

}  // namespace ringfuse::comm
