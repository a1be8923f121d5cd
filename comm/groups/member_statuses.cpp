#include <algorithm>

#include <ringfuse/comm/groups/member_statuses.hpp>

namespace ringfuse::comm {
namespace {

std::vector<int> ranks_to_ask(const GroupOperation& operation) {
  const Group& group = *operation.group;
  if (operation.peer != GroupOperation::any_member) return {group.ranks[operation.peer]};
  const int others = group.size() - 1;
  std::vector<int> ranks(operation.is_transfer() ? others : std::min(others, MemberStatuses::most_asked));
  for (int i = 0; i < std::ssize(ranks); ++i) ranks[i] = group.ranks[(group.member + 1 + i) % group.size()];
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace

void MemberStatuses::ask(const GroupOperation& operation, std::int64_t serial, Clock::time_point now,
                         std::vector<Message>& outgoing) {
  const std::uint64_t key = operation.group->key;
  for (const int rank : ranks_to_ask(operation)) {
    Member& member = members_[{key, rank}];
    if (member.asked) continue;
    member.asked = now;
    outgoing.push_back(message_to(rank, StatusQuery{key, serial}));
  }
}

void MemberStatuses::handle(int from, const MemberStatus& status) {
  const auto found = members_.find({status.key, from});
  if (found != members_.end()) found->second = {std::nullopt, status};
}

bool MemberStatuses::has_all_answers() const {
  return std::ranges::none_of(members_, [](const auto& each) { return each.second.asked.has_value(); });
}

MemberStatuses::Findings MemberStatuses::findings_for(const GroupOperation& operation, Clock::time_point now) const {
  Findings findings;
  const std::vector<int> ranks = ranks_to_ask(operation);
  std::size_t have_left = 0;
  for (const int rank : ranks) {
    const auto found = members_.find({operation.group->key, rank});
    if (found == members_.end()) continue;
    const auto& [asked, status] = found->second;
    if (asked && now - *asked >= answer_time) {
      findings.silent.push_back(rank);
      continue;
    }
    // An older answer may have crossed this operation's offer.
    if (status.serial < operation.serial) continue;
    if (!operation.is_transfer() && status.submitted > operation.number) continue;
    findings.late.push_back(rank);
    findings.late_ones_wait = findings.late_ones_wait && status.is_waiting;
    if (operation.is_transfer()) {
      if (status.has_left && ++have_left == ranks.size()) findings.lost = rank;
    } else if (status.lost_rank >= 0 || status.has_left) {
      findings.lost = status.lost_rank >= 0 ? status.lost_rank : rank;
    }
  }
  return findings;
}

void MemberStatuses::forget(std::uint64_t key) {
  std::erase_if(members_, [key](const auto& each) { return each.first.first == key; });
}

}  // namespace ringfuse::comm
