#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/activity.hpp>
#include <ringfuse/comm/groups/communicators.hpp>
#include <ringfuse/comm/groups/member_statuses.hpp>
#include <ringfuse/comm/groups/transfer_matcher.hpp>

// The path of a group's operation:
//   1. group_calls.cpp validates its arguments, and Engine::submit hands it to Groups.
//   2. A collective queues in its group's communicator. A send or a receive is matched by transfer_matcher.cpp first,
//      and queues in the communicator of its two ranks.
//   3. communicator.cpp compares the members' calls (call_check.cpp), and runs it on a backend.
//   4. If it is slow, member_statuses.cpp finds the rank that it waits for.

namespace ringfuse::comm {

/// This rank's groups. Unlike named collectives they need no rank 0, and different groups make progress side by side.
class Groups {
 public:
  Groups(std::unique_ptr<Transport> transport, const BackendSetup& setup, RankNames names, Timeline& timeline,
         Activity& activity);

  // Any thread may call these. None waits for the thread that makes progress.

  /// The members open the groups that have the same ranks in the same order.
  std::shared_ptr<const Group> open(std::string name, std::vector<int> ranks);

  /// What is in flight still ends. Other members' later operations that need this rank fail.
  void close(std::shared_ptr<const Group> group);

  /// The same for all groups, for a rank that shuts down.
  void leave();

  void submit(GroupOperationPtr operation);

  bool is_in_use() const { return is_in_use_; }
  bool has_requests() const { return has_requests_; }
  bool has_operations() const { return unfinished_ > 0; }
  bool is_sending() const { return is_sending_; }
  bool device_is_busy() const { return device_is_busy_; }
  bool has_all_statuses() const { return has_all_statuses_; }

  /// For the watchdog.
  std::optional<Awaited> awaited();

  // These are for the thread that makes progress.

  void attach(Device& gpu) { communicators_.attach(gpu); }

  /// Returns whether there was progress.
  bool poll();

  /// Asks about all operations at once. `poll` does so only for those that are slow.
  void ask_members();

  /// Says which ranks hold the operation up, and what to do.
  std::string explain_delay(const GroupOperation& operation) const;

  /// Ends all operations with the error. Nothing may run after this.
  void abort(const std::exception_ptr& error);

 private:
  using Clock = MemberStatuses::Clock;

  struct Request {
    enum class Kind : std::uint8_t { open, submit, close, leave };

    Kind kind;
    std::shared_ptr<const Group> group{};
    GroupOperationPtr operation{};
  };

  struct State {
    std::int64_t submitted = 0;
    bool has_used_gpu = false;
    bool is_closed = false;
    int lost_rank = -1;
  };

  void request(Request request);
  bool take_requests();
  void start(GroupOperationPtr operation);
  void start_closing(const std::shared_ptr<const Group>& group);
  void handle(const Message& message);
  void answer(int from, const StatusQuery& query);
  void finish(const GroupOperationPtr& operation, const std::exception_ptr& error);
  void remove_closed_groups();

  std::vector<GroupOperationPtr> foremost_operations() const;
  bool waits_for_members(const GroupOperation& operation) const;
  void ask_members(Clock::time_point submitted_before);
  void apply_statuses();
  void fail_for_lost_rank(const GroupOperationPtr& operation, int rank);
  std::optional<Awaited> find_awaited() const;

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Mailbox> mailbox_;
  RankNames names_;
  Activity& activity_;
  std::vector<Message> outgoing_;
  std::vector<Message> incoming_;
  Communicators communicators_;
  TransferMatcher matcher_;
  MemberStatuses statuses_;
  std::map<std::uint64_t, State> states_;  ///< By key. It outlives the group, to answer queries.
  std::vector<std::uint64_t> closing_;
  std::map<std::int64_t, GroupOperationPtr> operations_;  ///< Those in flight, by serial.
  std::int64_t last_serial_ = 0;
  Clock::time_point last_asked_;
  bool has_new_statuses_ = false;
  bool is_leaving_ = false;

  std::mutex mutex_;  ///< Guards the members below, down to the atomics.
  std::vector<Request> requests_;
  std::map<std::string, int> opened_;  ///< How many groups there have been, by their encoded ranks.
  std::optional<Awaited> awaited_;
  std::exception_ptr failure_;

  std::atomic<bool> is_in_use_ = false;
  std::atomic<bool> has_requests_ = false;
  std::atomic<std::int64_t> unfinished_ = 0;
  std::atomic<bool> is_sending_ = false;
  std::atomic<bool> device_is_busy_ = false;
  std::atomic<bool> has_all_statuses_ = true;
};

}  // namespace ringfuse::comm
