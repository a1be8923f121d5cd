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
#include <ringfuse/comm/engine/gpu_transport.hpp>
#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/comm/negotiation/negotiator.hpp>
#include <ringfuse/comm/profile/step_clock.hpp>

// The path of a bucket of gradients:
//   1. buckets/gradient_exchange.cpp calls Engine::mark_buckets_ready when backward has filled the bucket.
//   2. progress_loop.cpp starts it, in the order that negotiation/ keeps the same on all ranks.
//   3. Dispatcher::run_bucket hands it to a backend.
//   4. The backend reduces it: HostBackend::all_reduce in backends/host/host_backend.cpp for host memory, or
//      NcclBackend::reduce in backends/nccl/nccl_backend.cpp for GPUs. See backends/backend.hpp.

namespace ringfuse::comm {

class Groups;

/// A wait has run out of time. The operation is still in flight.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

struct EngineOptions {
  GpuTransport gpu_transport = GpuTransport::mpi;
  Algorithm algorithm = Algorithm::automatic;

  /// Once every rank's main thread (the one that made the engine) has waited this long for a collective that other
  /// ranks have not submitted, all undecided collectives fail. Until then, another thread may submit what is missing.
  std::chrono::milliseconds deadlock_timeout{5000};

  host::Tuning tuning;

  /// Lets each rank `attach` a GPU later to an engine on the CPU. `gpu_transport` applies to that GPU.
  bool expects_gpu = false;

  /// The largest size of a fused all-reduce, like Horovod's fusion threshold.
  std::int64_t fusion_bytes = FusionLimits().batch_bytes;

  NcclFallback fallback{};
};

/// A subset of the ranks, as in Horovod. The default has all ranks.
struct ProcessSet {
  int id = 0;
};

/// The collectives of a training step. All ranks run them in this order, round and round, so they need no negotiation.
struct BucketSchedule {
  using Bucket = ScheduledBucket;

  std::vector<Bucket> buckets;

  /// The buckets are the slots of a CollectiveQueue, which are filled anew for each round. A round is then no step.
  bool is_queue = false;

  /// Optional. Describes what the next bucket still lacks, for stall reports. Any thread may call it.
  std::function<std::string()> missing;

  /// If not empty, `Engine::join` is forbidden and throws this message.
  std::string join_error;
};

/// Runs collectives in the same order on all ranks, on a background thread. A caller that waits for a result makes
/// progress itself, which saves two thread wake-ups. Programs use it through collectives.hpp and GradientExchange.
///
/// Any thread may submit and wait. Call the methods marked "Collective" like those of World: in the same order on all
/// ranks, on its thread. End with a barrier, since the destructor abandons collectives in flight.
class Engine final : private WaitReporter {
 public:
  /// Collective. The engine accepts tensors on `device` and on any CPU device. `world` and `device` must outlive it.
  Engine(World& world, Device& device, const EngineOptions& options = {});
  ~Engine() override;

  World& world() const { return world_; }
  Device& device() const { return device_; }

  /// The GPU whose tensors the engine accepts, or null.
  Device* gpu() const { return gpu_; }

  /// Adds a GPU that the program picked after making the engine. Not collective. The GPU must outlive the engine, and
  /// is used only for named collectives.
  void attach(Device& gpu);

  /// A CPU device for small values that the host reads, such as metrics. It cannot run kernels.
  Device& host() const { return *host_; }

  /// The backend for the device's tensors, such as "shared memory" or "NCCL 2.28.9 (any algorithm)".
  const std::string& description() const { return description_; }

  /// Both do nothing until they are started.
  StepClock& clock() { return clock_; }
  Timeline& timeline() { return timeline_; }

  /// Adds a submission to the clock's log of transfers. Call it only while the clock keeps that log.
  void log_transfer(const void* key, Collective collective, std::int64_t bytes, std::span<const int> members);
  void log_transfer(const ScheduledBucket& bucket);

  /// The peak GPU memory of the engine's own buffers. Call it while nothing is in flight.
  std::int64_t peak_device_bytes() const { return dispatcher_->peak_device_bytes(); }

  /// Collective, for all ranks of the job, members or not.
  ProcessSet add_process_set(std::vector<int> ranks);
  void remove_process_set(ProcessSet set);

  /// The set's ranks in ascending order. Throws if this rank is not a member.
  const std::vector<int>& members_of(ProcessSet set);

  /// Throws if the name is in flight on this rank already.
  void submit(std::shared_ptr<Operation> operation);
  void wait(const Operation& operation);

  /// Groups, whose operations groups/group_calls.hpp builds. Only members open and close one, and neither call waits.
  std::shared_ptr<const Group> open_group(std::string name, std::vector<int> ranks);
  void close_group(std::shared_ptr<const Group> group);

  /// A GPU operation starts after the work that is queued on `stream`, the caller's own. A caller that waits next need
  /// not wake the engine's thread.
  void submit(GroupOperationPtr operation, void* stream = nullptr, bool wakes = true);

  /// Throws the operation's error, or a TimeoutError that names the ranks that are late.
  void wait(const GroupOperation& operation,
            std::chrono::duration<double> timeout = std::chrono::duration<double>::max());

  /// Horovod's join, for a rank that has run out of data. It contributes zeros to the others' sums, averages and
  /// gradients until all have joined, and returns the rank that joined last. For named collectives it does so only once
  /// its own are decided.
  int join();

  /// For a rank that shuts down while others may continue. Returns once all have called it, without a timeout.
  /// Meanwhile, a collective that needs this rank fails at once and says why. Not for an engine with registered
  /// buckets.
  void leave();

  /// Rethrows the error that has made the engine unusable, if any. A GPU keeps working after a wait has returned, and a
  /// failure leaves garbage in the outputs. So call this after synchronising, before trusting the results.
  void check();

  /// Collective. Returns false if any rank still has another schedule. Unregister a schedule before destroying it.
  bool register_buckets(const BucketSchedule& schedule);
  void unregister_buckets();

  /// Marks the schedule's next `buckets` buckets as ready. A caller that waits next need not wake the engine's thread.
  void mark_buckets_ready(std::size_t buckets, bool wakes = true);

  /// Launches the step's last `buckets` buckets and waits for all. Later work on the compute stream sees the results.
  void finish_buckets(std::size_t buckets);

  /// Waits until the schedule's first `buckets` buckets, over all rounds, have run or are queued on the GPU.
  void wait_for_buckets(std::int64_t buckets);
  bool have_buckets_run(std::int64_t buckets) const { return buckets_run_ >= schedule_start_ + buckets; }

  /// Returns a new id. Ids agree between ranks that call this in the same order.
  int next_serial() { return ++serial_; }

 private:
  /// How soon the engine has to be polled again.
  enum class PollMode : std::uint8_t { immediate, active, watching_device, listening, answering, idle };

  std::optional<Awaited> awaited() override;
  std::optional<std::string> find_missing(const Awaited& awaited) override;

  void warm_up();
  int join(bool shuts_down);
  void background_loop();
  void progress_until(const std::function<bool()>& is_done, const Name* name = nullptr);
  bool advance();

  // These need `progress_mutex_`. A bool result says whether there was progress.
  bool advance_locked();
  bool run_scheduled();
  bool negotiate(bool receives);
  bool start_next();
  void finish_current();
  void fail(const std::exception_ptr& error);

  // These need `state_mutex_`.
  PollMode poll_mode() const;
  void wake_thread(std::unique_lock<std::mutex>& state_lock);
  void declare_stuck(const Name* awaited);
  bool is_mid_step() const;
  const BucketSchedule::Bucket& bucket(std::int64_t number) const;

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

  // The thread that makes progress holds this mutex. Lock it before `state_mutex_`.
  std::mutex progress_mutex_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Mailbox> mailbox_;
  std::vector<Message> outgoing_;
  std::vector<Message> incoming_;
  std::optional<Dispatcher> dispatcher_;
  std::unique_ptr<Groups> groups_;
  Task task_;

  // Changed under both locks.
  std::optional<ScheduledOp> current_;
  Operations running_;
  bool is_sending_ = false;
  bool device_is_busy_ = false;
  std::optional<std::int64_t> bucket_on_device_;

  // Never held during a call to the network or a device, so that the watchdog can always read the state.
  std::mutex state_mutex_;
  Negotiator negotiator_;
  std::unordered_map<Name, std::shared_ptr<Operation>, NameHash> operations_;
  std::map<int, std::vector<int>> sets_;  ///< The process sets that this rank is in.
  const BucketSchedule* schedule_ = nullptr;
  std::int64_t schedule_start_ = 0;
  std::atomic<std::int64_t> buckets_run_ = 0;
  std::atomic<int> last_to_join_ = -1;
  bool needs_negotiation_ = false;  ///< The negotiator has input that it has not yet processed.
  int waiting_callers_ = 0;         ///< While callers make progress themselves, the background thread sleeps.
  bool thread_sleeps_ = false;
  bool thread_has_alarm_ = false;
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace ringfuse::comm
