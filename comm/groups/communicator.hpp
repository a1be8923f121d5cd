#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include <ringfuse/comm/backends/set_backends.hpp>
#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/comm/groups/launch_order.hpp>
#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Runs operations one after the other: a group's collectives, or the transfers from one rank to another. It has its
/// own tags and its own stream, so one that waits for a rank never holds up another.
class Communicator {
 public:
  /// What all communicators of a rank share.
  struct Shared {
    Transport& transport;
    RankNames names;
    Timeline& timeline;
    Device* gpu = nullptr;
    LaunchOrder launch_order{};
  };

  /// This rank receives on the tags from `first_tag`, one for each channel.
  Communicator(Shared& shared, const BackendSetup& setup, std::uint64_t key, std::vector<int> ranks, int first_tag);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  const std::vector<int>& ranks() const { return backends_.members(); }
  int first_tag() const;

  /// Nothing runs until it knows all members' tags.
  void connect(const std::vector<int>& first_tags);
  bool is_connected() const;

  void push(GroupOperationPtr operation) { queue_.push_back(std::move(operation)); }

  /// Returns whether there was progress, and appends the operations that are over, with `error` set if they failed.
  bool poll(std::vector<GroupOperationPtr>& over);

  /// The operation that runs or is next, or null.
  const GroupOperation* first() const { return queue_.empty() ? nullptr : queue_.front().get(); }

  /// Whether operations are still running on the GPU. Throws if one has failed.
  bool poll_device();

  /// Stops for good, and returns the operations that had not ended.
  std::deque<GroupOperationPtr> abandon() { return std::exchange(queue_, {}); }

  /// Whether messages may point into the communicator.
  bool has_task() const { return static_cast<bool>(task_); }

  void abort_nccl() { backends_.abort_nccl(); }

 private:
  class TaggedTransport;

  Task run(GroupOperation& operation);
  Task run_on_gpu(GroupOperation& operation);
  Task launch_in_order(const Work& work);

  Shared& shared_;
  std::uint64_t key_;
  bool nccl_blocks_;
  std::unique_ptr<TaggedTransport> transport_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> tail_;
  bool device_is_busy_ = false;
  SetBackends backends_;
  std::deque<GroupOperationPtr> queue_;
  GroupOperationPtr running_;
  Task task_;
};

}  // namespace ringfuse::comm
