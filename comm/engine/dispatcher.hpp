#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ringfuse/comm/backends/set_backends.hpp>
#include <ringfuse/comm/engine/operation.hpp>
#include <ringfuse/comm/profile/timeline.hpp>

namespace ringfuse::comm {

/// A collective of all ranks that needs no negotiation.
struct ScheduledBucket {
  Tensor values;
  Work work;
  std::unique_ptr<Event> ready;  ///< Recorded before each launch.
  std::string description;
  Tensor output{};                    ///< Unless it works in place.
  std::unique_ptr<Event> finished{};  ///< Optional; the engine records it after each launch.
  bool is_on_host = false;            ///< Its values are in host memory, even with a GPU.
};

/// Owns each process set's backends, and runs the engine's next collective on the right one. One task runs at a time,
/// and its arguments must outlive it.
class Dispatcher {
 public:
  struct Setup {
    Transport& transport;
    BackendSetup backends;
    Device& device;
    Timeline& timeline;
    bool expects_gpu = false;
  };

  explicit Dispatcher(Setup setup);

  /// Adds a GPU to a dispatcher that was made on the CPU and runs no buckets.
  void attach(Device& gpu);

  void add_set(int set, const std::vector<int>& members);
  void remove_set(int set) { sets_.erase(set); }

  Task run_bucket(const ScheduledBucket& bucket);
  Task run_named(const Operations& operations);

  /// The counterparts for a rank that has joined, and so contributes zeros.
  Task run_bucket_with_zeros(const Work& work);
  Task run_named_with_zeros(const std::vector<Submission>& entries);

  /// Whether collectives are still running on the GPU. Throws if one has failed.
  bool poll_device();
  bool device_is_busy() const { return device_is_busy_; }

  /// An event that completes after all collectives queued on the GPU so far.
  Event& tail() { return *tail_; }

  /// Aborts NCCL, which unblocks whatever waits for it on the device. Returns the backends, whose buffers the transport
  /// may still be using. Nothing may run after this.
  std::shared_ptr<void> abort();

  std::int64_t peak_device_bytes() const { return has_gpu() ? stream_->memory().usage().peak : 0; }

  std::string description() const { return (has_gpu() ? sets_.at(0).gpu() : sets_.at(0).host()).description(); }

 private:
  bool has_gpu() const { return gpu_ != nullptr; }
  Task run(int set, bool on_gpu, const Work& work, std::string_view name);
  Task reduce_zeros(int set, bool on_gpu, Work work);
  Task barrier(int set);
  Task exchange_row_counts(Operation& operation);
  void make_output(Operation& operation);
  Work work_for(const Operations& operations) const;

  Setup setup_;
  Device* gpu_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> tail_;
  bool device_is_busy_ = false;
  std::deque<Operations> on_device_;  ///< Holds the operations' tensors until the stream is done with them.
  std::map<int, SetBackends> sets_;
};

}  // namespace ringfuse::comm
