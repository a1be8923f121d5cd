#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/groups/group_calls.hpp>
#include <ringfuse/comm/groups/groups.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

Groups::Groups(std::unique_ptr<Transport> transport, const BackendSetup& setup, RankNames names, Timeline& timeline,
               Activity& activity)
    : transport_(std::move(transport)),
      mailbox_(transport_->open_mailbox()),
      names_(std::move(names)),
      activity_(activity),
      communicators_({*transport_, names_, timeline}, setup, outgoing_),
      matcher_(names_, outgoing_) {}

std::shared_ptr<const Group> Groups::open(std::string name, std::vector<int> ranks) {
  std::vector<int> sorted = ranks;
  std::ranges::sort(sorted);
  const auto own = std::ranges::find(ranks, transport_->rank());
  if (own == ranks.end() || sorted.front() < 0 || sorted.back() >= transport_->size() ||
      std::ranges::adjacent_find(sorted) != sorted.end()) {
    throw InputError(
        fmt::format("[{}] is not a valid group for rank {}. Name it and any other ranks from 0 to {}, each once",
                    fmt::join(ranks, ", "), transport_->rank(), transport_->size() - 1));
  }
  const auto member = static_cast<int>(own - ranks.begin());
  const std::string encoded = io::encode(ranks);
  std::unique_lock lock(mutex_);
  const std::uint64_t key = std::hash<std::string>()(encoded + std::to_string(opened_[encoded]++));
  lock.unlock();
  auto group = std::make_shared<const Group>(Group{key, std::move(name), std::move(ranks), member});
  request({Request::Kind::open, group});
  return group;
}

void Groups::close(std::shared_ptr<const Group> group) { request({Request::Kind::close, std::move(group)}); }
void Groups::leave() { request({Request::Kind::leave}); }
void Groups::submit(GroupOperationPtr operation) { request({Request::Kind::submit, {}, std::move(operation)}); }

void Groups::request(Request request) {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  if (request.operation) ++unfinished_;
  requests_.push_back(std::move(request));
  is_in_use_ = has_requests_ = true;
}

bool Groups::poll() {
  if (!is_in_use_) return false;
  const bool took = take_requests();
  std::vector<GroupOperationPtr> over;
  bool moved = communicators_.poll(over);
  device_is_busy_ = communicators_.device_is_busy();
  for (const GroupOperationPtr& operation : over) finish(operation, operation->error);
  if (!moved || !outgoing_.empty()) mailbox_->exchange(outgoing_, incoming_);
  for (const Message& message : std::exchange(incoming_, {})) {
    handle(message);
    moved = moved || static_cast<GroupMessage>(message.bytes[0]) < GroupMessage::status_query;
  }
  for (const TransferMatcher::Outcome& outcome : matcher_.take_outcomes()) {
    if (outcome.needs_values) {
      communicators_.push_transfer(outcome.operation);
    } else {
      const bool has_failed = !outcome.error.empty();
      finish(outcome.operation,
             has_failed ? std::make_exception_ptr(JobError(outcome.error, /*bad_input=*/true)) : nullptr);
    }
  }
  if (!operations_.empty()) {
    constexpr std::chrono::milliseconds slow(250);
    if (const Clock::time_point now = Clock::now(); now - last_asked_ > slow) ask_members(now - slow);
  }
  if (std::exchange(has_new_statuses_, false)) apply_statuses();
  remove_closed_groups();
  if (!outgoing_.empty()) mailbox_->exchange(outgoing_, incoming_);
  is_sending_ = !outgoing_.empty() || !incoming_.empty() || mailbox_->is_sending();
  if (moved || took) activity_.note_progress();
  return moved || took;
}

bool Groups::take_requests() {
  if (!has_requests_) return false;
  std::unique_lock lock(mutex_);
  const std::vector<Request> requests = std::exchange(requests_, {});
  has_requests_ = false;
  lock.unlock();
  // All are listed first, so that `abort` finds them if one of the steps below throws.
  for (const Request& each : requests) {
    if (!each.operation) continue;
    each.operation->serial = ++last_serial_;
    operations_[last_serial_] = each.operation;
  }
  for (const auto& [kind, group, operation] : requests) {
    if (kind == Request::Kind::open) {
      states_[group->key] = {};
      communicators_.add(group->key, group->ranks);
    }
    if (kind == Request::Kind::submit) start(operation);
    if (kind == Request::Kind::close) start_closing(group);
    if (kind == Request::Kind::leave) is_leaving_ = true;
  }
  return true;
}

void Groups::start(GroupOperationPtr operation) {
  const std::uint64_t key = operation->group->key;
  State& state = states_.at(key);
  operation->submitted = Clock::now();
  if (state.is_closed || (is_leaving_ && !operation->closes_group)) {
    const std::string error = fmt::format("group '{}' has been closed. Make a new one", operation->group->name);
    return finish(operation, std::make_exception_ptr(InputError(error)));
  }
  if (operation->is_transfer()) return matcher_.submit(std::move(operation));
  operation->number = state.submitted;
  if (state.lost_rank >= 0) return fail_for_lost_rank(operation, state.lost_rank);
  ++state.submitted;
  state.has_used_gpu = state.has_used_gpu || operation->signature.on_gpu;
  communicators_.push(key, std::move(operation));
}

void Groups::start_closing(const std::shared_ptr<const Group>& group) {
  State& state = states_.at(group->key);
  if (state.is_closed) return;
  if (state.has_used_gpu) {
    const GroupOperationPtr last = GroupCalls(group).barrier();
    last->closes_group = true;
    last->serial = ++last_serial_;
    operations_[last_serial_] = last;
    ++unfinished_;
    start(last);
  }
  state.is_closed = true;
  closing_.push_back(group->key);
}

void Groups::remove_closed_groups() {
  std::erase_if(closing_, [this](std::uint64_t key) {
    if (states_.at(key).lost_rank >= 0) return true;  // Its communicator stays, since messages may point into it.
    const auto is_own = [key](const auto& each) { return each.second->group->key == key; };
    if (!communicators_.at(key).is_connected() || std::ranges::any_of(operations_, is_own)) return false;
    communicators_.remove(key);
    matcher_.forget(key);
    statuses_.forget(key);
    return true;
  });
}

void Groups::handle(const Message& message) {
  switch (static_cast<GroupMessage>(message.bytes.at(0))) {
    case GroupMessage::own_tags:
      return communicators_.handle(message.rank, content_of<OwnTags>(message));
    case GroupMessage::all_tags:
      return communicators_.handle(content_of<AllTags>(message));
    case GroupMessage::send_offer:
      return matcher_.handle(message.rank, content_of<SendOffer>(message));
    case GroupMessage::send_reply:
      return matcher_.handle(content_of<SendReply>(message));
    case GroupMessage::status_query:
      return answer(message.rank, content_of<StatusQuery>(message));
    case GroupMessage::member_status:
      has_new_statuses_ = true;
      return statuses_.handle(message.rank, content_of<MemberStatus>(message));
  }
}

void Groups::finish(const GroupOperationPtr& operation, const std::exception_ptr& error) {
  operations_.erase(operation->serial);
  {
    const std::scoped_lock lock(mutex_);
    awaited_.reset();
    --unfinished_;
  }
  operation->end(error);
}

void Groups::abort(const std::exception_ptr& error) {
  std::unique_lock lock(mutex_);
  failure_ = error;
  const std::vector<Request> requests = std::exchange(requests_, {});
  lock.unlock();
  communicators_.abort();
  for (const Request& each : requests) {
    if (each.operation) each.operation->end(error);
  }
  for (const auto& [serial, operation] : std::exchange(operations_, {})) operation->end(error);
}

}  // namespace ringfuse::comm
