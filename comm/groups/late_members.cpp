#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/groups/groups.hpp>
#include <ringfuse/comm/world.hpp>

// What Groups does about slow operations: it names the ranks that they wait for, and fails those that can never end.

namespace ringfuse::comm {
namespace {

std::string list_ranks(const std::vector<int>& ranks, const RankNames& names) {
  constexpr std::size_t most = 4;
  std::string text;
  for (std::size_t i = 0; i < std::min(most, ranks.size()); ++i)
    text += (i == 0 ? "" : i + 1 == ranks.size() ? " and " : ", ") + names(ranks[i]);
  return ranks.size() > most ? fmt::format("{} and {} more", text, ranks.size() - most) : text;
}

}  // namespace

/// Leaves out those that wait for the same ranks as an earlier one: a group's later collectives, which must also wait
/// their turn to fail, and its later receives from any member.
std::vector<GroupOperationPtr> Groups::foremost_operations() const {
  std::vector<GroupOperationPtr> foremost;
  std::set<std::pair<std::uint64_t, bool>> seen;
  for (const auto& [serial, operation] : operations_) {
    if (operation->peer != GroupOperation::any_member ||
        seen.emplace(operation->group->key, operation->is_transfer()).second)
      foremost.push_back(operation);
  }
  return foremost;
}

bool Groups::waits_for_members(const GroupOperation& operation) const {
  return !operation.is_transfer() || matcher_.is_unmatched(operation);
}

void Groups::ask_members() {
  take_requests();
  ask_members(Clock::time_point::max());
}

void Groups::ask_members(Clock::time_point submitted_before) {
  last_asked_ = Clock::now();
  for (const GroupOperationPtr& operation : foremost_operations()) {
    if (operation->submitted <= submitted_before) statuses_.ask(*operation, last_serial_, last_asked_, outgoing_);
  }
  apply_statuses();
}

void Groups::answer(int from, const StatusQuery& query) {
  const auto found = states_.find(query.key);
  const State state = found != states_.end() ? found->second : State();
  const bool is_waiting = std::ranges::any_of(operations_, [](const auto& each) { return !each.second->closes_group; });
  outgoing_.push_back(message_to(from, MemberStatus{query.key, query.serial, state.submitted,
                                                    state.is_closed || is_leaving_, state.lost_rank, is_waiting}));
}

void Groups::apply_statuses() {
  const Clock::time_point now = Clock::now();
  std::vector<std::pair<GroupOperationPtr, int>> lost;
  for (const GroupOperationPtr& operation : foremost_operations()) {
    if (!waits_for_members(*operation)) continue;
    if (const std::optional<int> rank = statuses_.findings_for(*operation, now).lost)
      lost.emplace_back(operation, *rank);
  }
  for (const auto& [operation, rank] : lost) {
    if (operation->is_transfer()) {
      matcher_.cancel(*operation);
      fail_for_lost_rank(operation, rank);
      continue;
    }
    State& state = states_.at(operation->group->key);
    state.lost_rank = rank;
    state.submitted = operation->number;
    for (const GroupOperationPtr& each : communicators_.at(operation->group->key).abandon())
      fail_for_lost_rank(each, rank);
  }
  has_all_statuses_ = statuses_.has_all_answers();
  std::optional<Awaited> awaited = find_awaited();
  const std::scoped_lock lock(mutex_);
  awaited_ = std::move(awaited);
}

void Groups::fail_for_lost_rank(const GroupOperationPtr& operation, int rank) {
  const std::string error = fmt::format(
      "{} needs {}, which has shut down or destroyed the group. See that rank's log, and make every rank take the same "
      "steps",
      describe(*operation), names_(rank));
  finish(operation, std::make_exception_ptr(JobError(error, /*bad_input=*/true)));
}

std::optional<Awaited> Groups::find_awaited() const {
  std::optional<Awaited> likeliest;
  for (const GroupOperationPtr& operation : foremost_operations()) {
    if (operation->closes_group) continue;
    Awaited awaited{.description = describe(*operation)};
    if (waits_for_members(*operation)) {
      const MemberStatuses::Findings findings = statuses_.findings_for(*operation, Clock::now());
      awaited.ranks = findings.late.empty() ? findings.silent : findings.late;
      awaited.ranks.resize(std::min<std::size_t>(awaited.ranks.size(), MemberStatuses::most_asked));
      if (!awaited.ranks.empty()) awaited.kind = Awaited::Kind::members;
      awaited.number = !findings.late.empty() && findings.late_ones_wait ? 1 : 0;
      awaited.name = describe_counterpart(*operation);
    }
    if (!likeliest || is_likelier_cause(awaited, *likeliest)) likeliest = std::move(awaited);
    if (likeliest->kind == Awaited::Kind::members && likeliest->number == 0) break;
  }
  return likeliest;
}

std::optional<Awaited> Groups::awaited() {
  const std::scoped_lock lock(mutex_);
  if (awaited_ || !device_is_busy_) return awaited_;
  return Awaited{.description = "a collective"};
}

std::string Groups::explain_delay(const GroupOperation& operation) const {
  const MemberStatuses::Findings findings = statuses_.findings_for(operation, Clock::now());
  std::string text;
  if (!findings.late.empty() && waits_for_members(operation)) {
    text = fmt::format("{} never submitted {}. Make every rank take the same steps, or allow more time",
                       list_ranks(findings.late, names_),
                       operation.is_transfer() ? describe_counterpart(operation) : "it");
  }
  if (!findings.silent.empty()) {
    text += fmt::format("{}there is no answer from {}. Check for a frozen process, and for a host or link that is down",
                        text.empty() ? "" : ". Also, ", list_ranks(findings.silent, names_));
  }
  if (!text.empty()) return text;
  if (!operation.is_transfer() && operation.group->size() - 1 > MemberStatuses::most_asked)
    return fmt::format("the {} ranks after this one have submitted it. See the other ranks' logs",
                       MemberStatuses::most_asked);
  return "all ranks have submitted it. Check the network and the devices, or allow more time";
}

}  // namespace ringfuse::comm
