#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <ringfuse/comm/groups/group_messages.hpp>
#include <ringfuse/comm/groups/group_operation.hpp>

namespace ringfuse::comm {

/// Finds out whom a slow operation waits for, by asking other members. It is a state machine without a network.
class MemberStatuses {
 public:
  using Clock = std::chrono::steady_clock;

  /// A rank asks this many members after itself about a collective. So a late one is found by the last before it that
  /// waits, and the messages grow only linearly with the group.
  static constexpr int most_asked = 32;

  /// A member that takes longer than this to answer counts as silent.
  static constexpr std::chrono::seconds answer_time{1};

  struct Findings {
    std::vector<int> late;       ///< Ranks that have not submitted their part.
    std::vector<int> silent;     ///< Ranks that do not answer.
    bool late_ones_wait = true;  ///< Each late rank waits for another itself.
    std::optional<int> lost{};   ///< A rank that never will submit its part.
  };

  /// Asks the members that the operation may wait for, unless they owe an answer already.
  void ask(const GroupOperation& operation, std::int64_t serial, Clock::time_point now, std::vector<Message>& outgoing);
  void handle(int from, const MemberStatus& status);
  bool has_all_answers() const;

  /// For a collective, or for a transfer that is not matched.
  Findings findings_for(const GroupOperation& operation, Clock::time_point now) const;

  void forget(std::uint64_t key);

 private:
  struct Member {
    std::optional<Clock::time_point> asked;
    MemberStatus last;
  };

  std::map<std::pair<std::uint64_t, int>, Member> members_;  ///< By the group's key and the rank.
};

}  // namespace ringfuse::comm
