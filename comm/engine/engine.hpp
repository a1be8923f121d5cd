#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include <ringfuse/comm/engine/dispatcher.hpp>
#include <ringfuse/comm/engine/route.hpp>
#include <ringfuse/comm/negotiation/negotiator.hpp>
#include <ringfuse/comm/profile/step_clock.hpp>

namespace ringfuse::comm {

struct EngineOptions {
  Route route = Route::mpi;
  Algorithm algorithm = Algorithm::automatic;

  /// When the threads that made the engines have all waited this long for names that cannot be decided, those fail.
  /// Until then another thread may submit what is missing.
  std::chrono::milliseconds patience{5000};

  host::Tuning tuning;

  /// For an engine on the CPU, to which each rank may `attach` a GPU later. The route is that GPU's.
  bool expects_gpu = false;

  /// The most that named all-reduces are fused to.
  std::int64_t fusion_bytes = FusionLimits().batch_bytes;

  NcclFallback fallback{};
};

/// Some of a job's ranks. By default, all.
struct ProcessSet {
  int id = 0;
};

/// The all-reduces of a training step, which all ranks run in this order, step after step, without a word.
struct BucketCycle {
  struct Bucket {
    Tensor values;
    Work work;
    std::unique_ptr<Event> ready;  ///< Recorded before each launch.
    std::string description;
  };

  std::vector<Bucket> buckets;

  /// What holds up the next one. Any thread may call it.
  std::function<std::string()> missing;

  /// Why a rank may not join instead of taking part, if it may not.
  std::string against_joining;
};

/// Runs collectives in one order on all ranks, on a thread of its own. A thread that waits for one does the work itself
/// meanwhile, which spares it two wake-ups. Programs use it through collectives.hpp and GradientExchange.
///
/// Any thread may submit and wait. The methods that are called collective belong among the world's, on its thread. End
/// with a barrier: destroying the engine abandons what is in flight.
class Engine final : private Witness {
 public:
  /// Collective. Takes tensors on `device` and on any CPU device. The world and the device outlive it.
  Engine(World& world, Device& device, const EngineOptions& options = {});
  ~Engine() override;

  World& world() const { return world_; }
  Device& device() const { return device_; }

  /// The GPU whose tensors it takes, if any.
  Device* gpu() const { return gpu_; }

  /// For a program that picks its GPU after the engine is made. Not collective. The GPU outlives the engine, and serves
  /// named collectives alone.
  void attach(Device& gpu);

  /// The host's memory, for small figures that the host needs. It runs no kernel.
  Device& host() const { return *host_; }

  /// What carries the device's tensors, as in "shared memory" or "NCCL 2.28.9 (any algorithm)".
  const std::string& description() const { return description_; }

  /// Both do nothing until they are started. The clock belongs to the training thread.
  StepClock& clock() { return clock_; }
  Timeline& timeline() { return timeline_; }

  /// The most that its own buffers have taken of a GPU. Call it while nothing is in flight.
  std::int64_t peak_device_bytes() const { return dispatcher_->peak_device_bytes(); }

  /// Collective, for all ranks of the job, members or not.
  ProcessSet add_process_set(std::vector<int> ranks);
  void remove_process_set(ProcessSet set);

  /// In rising order. Throws for a set that this rank is not in.
  const std::vector<int>& members_of(ProcessSet set);

  /// Throws if the name is in flight on this rank already.
  void submit(std::shared_ptr<Operation> operation);
  void wait(const Operation& operation);

  /// For a rank that has run out of data: brings zeros to the others' sums, averages and gradients until all have
  /// joined. Returns the rank that joined last. It stands in for names only once all have submitted its own.
  int join();

  /// For a rank that ends while others may work on. Returns once all have called it, however long that takes.
  /// Meanwhile a name that needs this rank fails at once, and says why. Not for an engine with a cycle.
  void leave();

  /// Throws what has broken the engine, if anything has. A GPU works on after a wait has returned, and a failure ends
  /// its work with garbage; so call this after waiting for results, before trusting them.
  void check();

  /// Collective. Returns false if a rank has another cycle still. The cycle must be dropped before it goes.
  bool adopt(const BucketCycle& cycle);
  void drop_cycle();

  /// Says that the cycle's next buckets are ready.
  void launch(std::size_t buckets);

  /// The same for its last ones, and waits. Later work on the compute stream sees the results.
  void finish_cycle(std::size_t buckets);

  /// Numbers things that all ranks make in one order.
  int next_serial() { return ++serial_; }

 private:
  /// How soon the engine needs moving on.
  enum class Pace : std::uint8_t { at_once, waiting, watching_device, listening, idle };

  std::optional<Awaited> awaited() override;
  std::optional<std::string> missing_for(const Awaited& awaited) override;

  void warm_up();
  int join(bool leaves);
  void serve();
  void drive_until(const std::function<bool()>& is_over, const Name* name = nullptr);
  bool advance();

  // These need `drive_`. Those that return a bool say whether anything moved.
  bool run_turns();
  bool negotiate(bool listens);
  bool start_turn();
  void end_turn();
  void fail(const std::exception_ptr& error);

  // These need `state_`.
  Pace pace() const;
  void wake_thread(std::unique_lock<std::mutex>& state);
  void declare_stuck(const Name* awaited);
  bool is_mid_step() const;
  const BucketCycle::Bucket& bucket(std::int64_t number) const;

  World& world_;
  Device& device_;
  std::atomic<Device*> gpu_;
  std::unique_ptr<Device> host_;
  EngineOptions options_;
  std::string description_;
  std::thread::id main_thread_ = std::this_thread::get_id();
  int serial_ = 0;
  Timeline timeline_{device_};
  StepClock clock_{device_, timeline_};

  // Whoever moves the engine on holds `drive_`. It is taken before `state_`.
  std::mutex drive_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Mailbox> mailbox_;
  std::vector<Message> outgoing_;
  std::vector<Message> incoming_;
  std::optional<Dispatcher> dispatcher_;
  Task task_;

  // Changed under both locks.
  std::optional<Turn> turn_;
  Operations running_;
  bool is_sending_ = false;
  bool device_is_busy_ = false;
  std::optional<std::int64_t> bucket_on_device_;

  // Never held across a call to the network or a device, so the watchdog can always ask.
  std::mutex state_;
  Negotiator negotiator_;
  std::unordered_map<Name, std::shared_ptr<Operation>, NameHash> operations_;
  std::map<int, std::vector<int>> sets_;  ///< Those that this rank is in.
  const BucketCycle* cycle_ = nullptr;
  std::int64_t cycle_start_ = 0;
  std::int64_t buckets_run_ = 0;
  std::atomic<int> last_to_join_ = -1;
  bool has_news_ = false;  ///< For the negotiator.
  int drivers_ = 0;        ///< Callers that wait. While there are any, the thread rests.
  bool thread_rests_ = false;
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace ringfuse::comm
