#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include <ringfuse/comm/backends/set_backends.hpp>
#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Runs operations one after the other: a group's collectives, or the transfers from one rank to another. It has its
/// own tags and its own stream, so it never holds up another communicator.
class Communicator {
 public:
  /// What all communicators of a rank share.
  struct Shared {
    Transport& transport;
    RankNames names;
    Timeline& timeline;
    Device* gpu = nullptr;

    /// The serials of GPU collectives that are not launched yet. NCCL needs them launched in the program's order.
    std::set<std::int64_t> unlaunched{};
  };

  /// This rank receives on the tags from `first_tag`, one for each channel.
  Communicator(Shared& shared, const BackendSetup& setup, std::vector<int> ranks, int first_tag);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  const std::vector<int>& ranks() const { return backends_.members(); }
  int first_tag() const;

  /// Nothing runs until it knows all members' tags.
  void connect(const std::vector<int>& first_tags);
  bool is_connected() const;

  void push(GroupOperationPtr operation);

  /// Returns whether there was progress, and appends the operations that are over, with `error` set if they failed.
  bool poll(std::vector<GroupOperationPtr>& over);

  /// The operation that runs or is next, or null.
  const GroupOperation* first() const { return queue_.empty() ? nullptr : queue_.front().get(); }

  /// Whether operations are still running on the GPU. Throws if one has failed.
  bool poll_device();

  /// Stops for good, and returns the operations that had not ended.
  std::deque<GroupOperationPtr> abandon();

  /// Whether messages may point into the communicator.
  bool has_task() const { return static_cast<bool>(task_); }

  void abort_nccl() { backends_.abort_nccl(); }

 private:
  class TaggedTransport;

  Task run(GroupOperation& operation);
  Task run_on_gpu(GroupOperation& operation);

  Shared& shared_;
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
