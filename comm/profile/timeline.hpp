#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/collective.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {

/// This process's monotonic clock, which a timeline's times refer to.
double steady_seconds();

/// Records one rank's computation and collectives as spans, at the times when the device runs them. Thread-safe. While
/// the timeline is off, a call costs one atomic load.
class Timeline {
 public:
  enum class Track : std::uint8_t { compute, bucket_wait, collective, negotiation };

  struct Span {
    Track track = Track::compute;
    std::string name;
    std::int64_t step = 0;
    std::int64_t bytes = 0;
    bool is_on_device = false;
    double begin = 0;
    double end = 0;
    Collective collective = Collective::all_reduce;  ///< Only on the `collective` and `negotiation` tracks.
  };

  struct Timestamp {
    std::shared_ptr<Event> event;  ///< Null for a time on the host.
    double seconds = 0;
  };

  explicit Timeline(Device& device) : device_(&device) {}

  /// Call these between steps. `start` waits for the device, to align its clock with the host's.
  void start();
  void stop();

  /// Switches from the CPU to a GPU. No other call may run at the same time.
  void move_to(Device& device);

  void set_step(std::int64_t step) { step_ = step; }

  /// The time at which `stream` reaches this point, or the host's time if it is null. Empty while the timeline is off.
  std::optional<Timestamp> now(Stream* stream);

  /// Ends the compute stream's span, and begins another.
  void enter(const char* name);

  /// A bucket's wait lasts from when it is full until its all-reduce starts. Waits end in the order in which they
  /// began.
  void begin_wait();
  void end_wait(std::string_view name, Stream* stream);

  /// Both add a span that ends now. Negotiation lasts from a collective's submission until it starts.
  void add_negotiation(std::string_view name, Collective collective, const Timestamp& begin);
  void add_collective(std::string_view name, Collective collective, std::int64_t bytes, const Timestamp& begin,
                      Stream* stream);

  /// Removes and returns the finished spans. With `waits`, it first waits for those still running on the device.
  std::vector<Span> take(bool waits);

 private:
  struct Pending {
    Span span;
    Timestamp begin;
    Timestamp end;
  };

  double seconds_of(const Timestamp& timestamp) const;

  Device* device_;
  std::atomic<bool> is_on_ = false;
  std::atomic<std::int64_t> step_ = 0;
  std::mutex mutex_;
  Timestamp origin_;
  std::optional<Pending> computing_;
  std::deque<Timestamp> waiting_;
  std::deque<Pending> pending_;
};

}  // namespace ringfuse::comm
