#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>
#include <ringfuse/comm/engine/operation.hpp>
#include <ringfuse/comm/engine/route.hpp>
#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/comm/topology.hpp>

namespace ringfuse::comm {

/// Turns what the engine has put in order into work for the right backend. One task runs at a time, and what it is
/// given outlives it.
class Dispatcher {
 public:
  struct Setup {
    Transport& transport;
    const Topology& topology;
    Device& device;
    const NcclModule* nccl;  ///< Null for pinned memory.
    Algorithm algorithm;
    host::Tuning tuning;
    Timeline& timeline;
    bool expects_gpu = false;
    bool wants_ring = false;
    NcclFallback fallback{};
  };

  explicit Dispatcher(Setup setup);

  /// For one that was made on the CPU, and runs no buckets.
  void attach(Device& gpu);

  void add_set(int set, std::vector<int> members);
  void remove_set(int set) { sets_.erase(set); }

  /// An all-reduce on the device, of all ranks.
  Task run_bucket(const Work& work, Event& ready, std::string_view name);
  Task run_named(const Operations& operations);

  /// The same for a rank that has joined.
  Task stand_in_for_bucket(const Work& work);
  Task stand_in_for_named(const std::vector<Submission>& entries);

  /// Whether a GPU still has work of ours. Throws if that has failed.
  bool poll_device();
  bool device_is_busy() const { return device_is_busy_; }

  /// Behind all that has been queued on a GPU.
  Event& tail() { return *tail_; }

  /// Ends NCCL's work, which frees whoever waits for it on the device. Returns the backends whose buffers the transport
  /// may still be using. Nothing runs after this.
  std::shared_ptr<void> abort();

  std::int64_t peak_device_bytes() const { return has_gpu() ? stream_->memory().usage().peak : 0; }

  std::string description() { return backend(0, has_gpu()).description(); }

 private:
  struct Set {
    std::vector<int> members;
    int own = 0;
    std::unique_ptr<Backend> host;
    std::unique_ptr<Backend> gpu;  ///< Made by the first work on a GPU, when all members have one.
    bool has_nccl = false;
  };

  bool has_gpu() const { return gpu_ != nullptr; }
  Task add_gpu_backend(Set& set);
  Task find_gpu_sharers(const Set& set, std::vector<int>& ranks);
  Backend& backend(int set, bool on_gpu);
  Task run(int set, bool on_gpu, const Work& work, std::string_view name);
  Task stand_in(int set, bool on_gpu, Work work);
  Task barrier(int set);
  Task share_row_counts(Operation& operation);
  void make_output(Operation& operation);
  Work work_for(const Operations& operations) const;

  Setup setup_;
  Device* gpu_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> tail_;
  bool device_is_busy_ = false;
  std::deque<Operations> on_device_;  ///< Keeps their memory from reuse until the stream is done with it.
  std::map<int, Set> sets_;
};

}  // namespace ringfuse::comm
