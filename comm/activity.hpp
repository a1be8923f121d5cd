#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace ringfuse::comm {

/// What a rank is waiting for. Heartbeats carry it, so that a stall can be explained.
struct Awaited {
  /// Ordered from the likeliest cause of a stall to the likeliest mere effect.
  enum class Kind : std::uint8_t { bucket, name, members, call, join, transfer, own_work };

  Kind kind = Kind::transfer;
  std::int64_t number = 0;  ///< The number of the bucket or blocking call, or a named collective's process set.
  std::string name;
  std::string description;  ///< As in "the all-reduce 'loss'".
  int reporter = 0;

  /// For `members`: the ranks that have not submitted what `name` describes. `number` is 1 if they all wait too.
  std::vector<int> ranks{};

  bool operator==(const Awaited&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.kind, self.number, self.name, self.description, self.reporter, self.ranks);
  }
};

/// How the watchdog's thread asks an engine what it waits for. Neither method blocks on the network or a device.
class WaitReporter {
 public:
  virtual ~WaitReporter() = default;

  virtual std::optional<Awaited> awaited() = 0;

  /// Describes what this rank has not yet submitted of `awaited`, which another rank waits for.
  virtual std::optional<std::string> find_missing(const Awaited& awaited) = 0;
};

/// Records what a rank is doing, for its watchdog to read. Thread-safe.
class Activity {
 public:
  struct Snapshot {
    std::int64_t progress = 0;
    std::int64_t step = 0;
    std::string phase;
    bool is_in_long_phase = false;
    bool is_blocked = false;
    std::optional<Awaited> awaited;
    double longest_wait = 0;
  };

  /// Each of these three counts as progress. `phase` must be a string literal, such as "backward".
  void note_progress() { progress_.fetch_add(1, std::memory_order_relaxed); }
  void enter(const char* phase);
  void start_step(std::int64_t step);

  /// From now on, the job may stall for this long if that is more than the watchdog's timeout.
  void allow_waits_of(double seconds);

  /// Keeps the rank in a state for as long as the object lives. Scopes may nest.
  class Scope {
   public:
    explicit Scope(std::atomic<int>& depth) : depth_(depth) { ++depth_; }
    ~Scope() { --depth_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    std::atomic<int>& depth_;
  };

  /// Makes a lack of progress a stall even if no rank waits for another. Without this, such a job may idle for ever.
  [[nodiscard]] Scope expect_progress() { return Scope(expecting_progress_); }

  /// Enters a phase that the stall timeout does not apply to, such as saving a checkpoint.
  [[nodiscard]] Scope enter_long_phase(const char* phase);

  /// Marks the rank as blocked, so that the CPU time spent on polling does not count as computing.
  [[nodiscard]] Scope poll() { return Scope(polling_); }
  [[nodiscard]] Scope wait_for_device() { return Scope(waiting_for_device_); }

  /// Marks one of World's blocking collectives. All ranks call them in the same order, so their counts show who is
  /// late.
  [[nodiscard]] Scope enter_blocking_call();

  /// All ranks must add their reporters in the same order, since `Awaited` refers to one by its index.
  void add_reporter(WaitReporter& reporter);
  void remove_reporter(WaitReporter& reporter);

  Snapshot snapshot();
  std::optional<std::string> find_missing(const Awaited& awaited);

 private:
  std::atomic<std::int64_t> progress_ = 0;
  std::atomic<std::int64_t> step_ = 0;
  std::atomic<const char*> phase_ = "start-up";
  std::atomic<std::int64_t> calls_ = 0;
  std::atomic<double> longest_wait_ = 0;
  std::atomic<int> calling_ = 0;
  std::atomic<int> expecting_progress_ = 0;
  std::atomic<int> long_phases_ = 0;
  std::atomic<int> polling_ = 0;
  std::atomic<int> waiting_for_device_ = 0;

  std::mutex mutex_;
  std::vector<WaitReporter*> reporters_;
};

/// Whether `first` is more likely than `second` to be the cause of a stall.
bool is_likelier_cause(const Awaited& first, const Awaited& second);

}  // namespace ringfuse::comm
