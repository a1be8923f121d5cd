#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include <ringfuse/comm/groups/communicator.hpp>
#include <ringfuse/comm/groups/group_messages.hpp>

namespace ringfuse::comm {

/// This rank's communicators, by a key that all their members share. It gives each its tags, and connects it. Making
/// one never waits, and needs no rank but its members.
class Communicators {
 public:
  /// Appends the messages to send to `outgoing`.
  Communicators(Communicator::Shared shared, const BackendSetup& setup, std::vector<Message>& outgoing);

  /// The most that a rank can have at once.
  int limit() const { return Transport::tag_count / setup_.tuning.channels; }

  void attach(Device& gpu) { shared_.gpu = &gpu; }

  void add(std::uint64_t key, std::vector<int> ranks);
  void remove(std::uint64_t key);
  Communicator& at(std::uint64_t key) { return *all_.at(key); }

  void push(std::uint64_t key, GroupOperationPtr operation);

  /// Queues a transfer that is matched, on the communicator from its sender to its receiver. All groups share that.
  void push_transfer(GroupOperationPtr operation);

  void handle(int from, const OwnTags& tags);
  void handle(const AllTags& tags) { at(tags.key).connect(tags.first_tags); }

  /// See Communicator::poll.
  bool poll(std::vector<GroupOperationPtr>& over);
  bool device_is_busy() const { return device_is_busy_; }

  /// Aborts NCCL, and leaves the communicators to the transport if messages may still point into them.
  void abort();

 private:
  int take_tags();
  void connect_if_complete(std::uint64_t key);

  Communicator::Shared shared_;
  BackendSetup setup_;
  std::vector<Message>& outgoing_;
  std::map<std::uint64_t, std::unique_ptr<Communicator>> all_;
  std::set<std::uint64_t> busy_;
  bool device_is_busy_ = false;

  std::set<int> taken_tags_;
  int next_tag_ = 0;
  std::map<std::uint64_t, std::map<int, int>> reported_tags_;  ///< At a first member: by key and rank.
};

}  // namespace ringfuse::comm
