#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace ringfuse::comm {

/// Something that a rank cannot go on without.
struct Awaited {
  /// In the order in which they are likely to be the cause of a stall rather than its effect.
  enum class Kind : std::uint8_t { bucket, name, call, join, transfer, own_work };

  Kind kind = Kind::transfer;
  std::int64_t number = 0;  ///< Of the bucket or the world's blocking call; or the name's process set.
  std::string name;
  std::string description;  ///< As in "the all-reduce 'loss'".
  int witness = 0;

  bool operator==(const Awaited&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.number, self.name, self.description, self.witness); }
};

/// Tells the watchdog, on its thread, what an engine knows. Neither method waits for the network or a device.
class Witness {
 public:
  virtual ~Witness() = default;

  virtual std::optional<Awaited> awaited() = 0;

  /// What this rank has yet to submit of something that another awaits.
  virtual std::optional<std::string> missing_for(const Awaited& awaited) = 0;
};

/// What a rank is doing, for its watchdog. Thread-safe.
class Activity {
 public:
  struct Snapshot {
    std::int64_t progress = 0;
    std::int64_t step = 0;
    std::string phase;
    bool is_excused = false;
    bool is_blocked = false;
    std::optional<Awaited> awaited;
  };

  /// Each of these is progress. The phase is a literal, as in "backward".
  void note_progress() { progress_.fetch_add(1, std::memory_order_relaxed); }
  void enter(const char* phase);
  void start_step(std::int64_t step);

  class Scope {
   public:
    explicit Scope(std::atomic<int>& depth) : depth_(depth) { ++depth_; }
    ~Scope() { --depth_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    std::atomic<int>& depth_;
  };

  /// For a program that is never idle on purpose. Without this, a job in which no rank waits is left alone.
  [[nodiscard]] Scope expect_progress() { return Scope(on_duty_); }

  /// Enters a phase that may take any time without a sign of progress, such as a save.
  [[nodiscard]] Scope take_long(const char* phase);

  /// While a thread polls for other ranks, which is no computing.
  [[nodiscard]] Scope poll() { return Scope(polling_); }
  [[nodiscard]] Scope wait_for_device() { return Scope(waiting_for_device_); }

  /// For the world's blocking collectives, which all ranks call in one order.
  [[nodiscard]] Scope make_call();

  /// All ranks add their witnesses in one order.
  void add(Witness& witness);
  void remove(Witness& witness);

  Snapshot snapshot();
  std::optional<std::string> missing_for(const Awaited& awaited);

 private:
  std::atomic<std::int64_t> progress_ = 0;
  std::atomic<std::int64_t> step_ = 0;
  std::atomic<const char*> phase_ = "start-up";
  std::atomic<std::int64_t> calls_ = 0;
  std::atomic<int> calling_ = 0;
  std::atomic<int> on_duty_ = 0;
  std::atomic<int> excused_ = 0;
  std::atomic<int> polling_ = 0;
  std::atomic<int> waiting_for_device_ = 0;

  std::mutex mutex_;
  std::vector<Witness*> witnesses_;
};

/// Whether `first` is the better one to ask the ranks about.
bool explains_more(const Awaited& first, const Awaited& second);

}  // namespace ringfuse::comm
