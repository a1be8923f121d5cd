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

/// This process's steady clock, which a timeline's times are on.
double steady_seconds();

/// What one rank's streams do, and when they really do it. Thread-safe; while it is off, a call costs one load.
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
    Collective collective = Collective::all_reduce;  ///< On the last two tracks.
  };

  struct Moment {
    std::shared_ptr<Event> event;  ///< Null if it is on the host.
    double seconds = 0;
  };

  explicit Timeline(Device& device) : device_(&device) {}

  /// Between steps. The first waits for the device, to set its clock against the host's.
  void start();
  void stop();

  /// From the CPU to a GPU, while no other call is under way.
  void move_to(Device& device);

  void set_step(std::int64_t step) { step_ = step; }

  /// When this stream gets here, or without one the host. Nothing while it is off.
  std::optional<Moment> now(Stream* stream);

  /// Ends the compute stream's span, and begins another.
  void enter(const char* name);

  /// From when a bucket is full until its turn comes. Buckets take their turns in order.
  void begin_wait();
  void end_wait(std::string_view name, Stream* stream);

  /// Both end now. A name is negotiated from its submission until its turn comes.
  void add_negotiation(std::string_view name, Collective collective, const Moment& begin);
  void add_collective(std::string_view name, Collective collective, std::int64_t bytes, const Moment& begin,
                      Stream* stream);

  /// The spans that have ended; if it `waits`, also those that the device has yet to end.
  std::vector<Span> take(bool waits);

 private:
  struct Pending {
    Span span;
    Moment begin;
    Moment end;
  };

  double seconds_of(const Moment& moment) const;

  Device* device_;
  std::atomic<bool> is_on_ = false;
  std::atomic<std::int64_t> step_ = 0;
  std::mutex mutex_;
  Moment origin_;
  std::optional<Pending> computing_;
  std::deque<Moment> waiting_;
  std::deque<Pending> pending_;
};

}  // namespace ringfuse::comm
