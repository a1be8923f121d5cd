#pragma once

#include <list>
#include <map>
#include <utility>
#include <vector>

#include <ringfuse/comm/groups/group_messages.hpp>
#include <ringfuse/comm/groups/group_operation.hpp>
#include <ringfuse/comm/tree.hpp>

namespace ringfuse::comm {

/// Matches sends with receives by group, sender and tag, in the order in which each side submitted them. It is a state
/// machine without a network. Both ranks learn of their matches in the same order, which is that of the values.
class TransferMatcher {
 public:
  struct Outcome {
    GroupOperationPtr operation;
    bool needs_values = false;  ///< Otherwise it is over.
    std::string error{};
  };

  /// Appends the messages to send to `outgoing`.
  TransferMatcher(RankNames names, std::vector<Message>& outgoing) : names_(std::move(names)), outgoing_(outgoing) {}

  void submit(GroupOperationPtr operation);
  void handle(int from, SendOffer offer);
  void handle(const SendReply& reply);

  /// Gives up an operation that is not matched.
  void cancel(const GroupOperation& operation);
  bool is_unmatched(const GroupOperation& operation) const;

  /// Drops the offers of a group that has ended.
  void forget(std::uint64_t key);

  std::vector<Outcome> take_outcomes() { return std::exchange(outcomes_, {}); }

 private:
  struct Offered {
    int rank;
    SendOffer offer;
  };

  void accept(int from, const SendOffer& offer, GroupOperationPtr receive);

  RankNames names_;
  std::vector<Message>& outgoing_;
  std::map<std::int64_t, GroupOperationPtr> sends_;  ///< By serial, as are the receives.
  std::map<std::int64_t, GroupOperationPtr> receives_;
  std::list<Offered> offers_;
  std::vector<Outcome> outcomes_;
};

}  // namespace ringfuse::comm
