#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/groups/communicators.hpp>

namespace ringfuse::comm {

Communicators::Communicators(Communicator::Shared shared, const BackendSetup& setup, std::vector<Message>& outgoing)
    : shared_(std::move(shared)), setup_(setup), outgoing_(outgoing) {
  // MPI_Allreduce would block all other communicators, and choosing NCCL's ring needs one connection at a time.
  if (setup_.algorithm == Algorithm::mpi) setup_.algorithm = Algorithm::automatic;
  setup_.wants_ring = false;
}

/// Takes them in turn, so that a stray message for a communicator that has ended does not reach the next one.
int Communicators::take_tags() {
  if (std::ssize(taken_tags_) == limit()) {
    throw Error(
        fmt::format("this rank has {} groups, destinations of large sends and sources of them, which is the limit. "
                    "Destroy the groups that are no longer used, or use a gather or a scatter",
                    limit()));
  }
  const int channels = setup_.tuning.channels;
  while (taken_tags_.contains(next_tag_)) next_tag_ = (next_tag_ + channels) % (limit() * channels);
  taken_tags_.insert(next_tag_);
  return std::exchange(next_tag_, (next_tag_ + channels) % (limit() * channels));
}

void Communicators::add(std::uint64_t key, std::vector<int> ranks) {
  const int first = ranks[0];
  const OwnTags own{key, {take_tags()}};
  all_[key] = std::make_unique<Communicator>(shared_, setup_, key, std::move(ranks), own.first_tags[0]);
  if (first == shared_.transport.rank()) return handle(first, own);
  outgoing_.push_back(message_to(first, own));
}

void Communicators::remove(std::uint64_t key) {
  taken_tags_.erase(at(key).first_tag());
  busy_.erase(key);
  all_.erase(key);
}

void Communicators::handle(int from, const OwnTags& tags) {
  reported_tags_[tags.key][from] = tags.first_tags.at(0);
  if (all_.contains(tags.key)) connect_if_complete(tags.key);
}

void Communicators::connect_if_complete(std::uint64_t key) {
  const std::vector<int>& ranks = at(key).ranks();
  const std::map<int, int>& reported = reported_tags_.at(key);
  if (reported.size() < ranks.size()) return;
  AllTags all{key, std::vector<int>(ranks.size())};
  std::ranges::transform(ranks, all.first_tags.begin(), [&](int rank) { return reported.at(rank); });
  for (std::size_t member = 1; member < ranks.size(); ++member) outgoing_.push_back(message_to(ranks[member], all));
  handle(all);
  reported_tags_.erase(key);
}

void Communicators::push(std::uint64_t key, GroupOperationPtr operation) {
  at(key).push(std::move(operation));
  busy_.insert(key);
}

void Communicators::push_transfer(GroupOperationPtr operation) {
  std::vector<int> ranks{shared_.transport.rank(), operation->group->ranks[operation->peer]};
  if (operation->signature.collective == Collective::receive) std::swap(ranks[0], ranks[1]);
  const std::uint64_t key = std::hash<std::string>()("transfers" + io::encode(ranks));
  if (!all_.contains(key)) add(key, std::move(ranks));
  push(key, std::move(operation));
}

bool Communicators::poll(std::vector<GroupOperationPtr>& over) {
  bool moved = false;
  device_is_busy_ = false;
  for (auto key = busy_.begin(); key != busy_.end();) {
    Communicator& communicator = at(*key);
    const bool has_moved = communicator.poll(over);
    moved = moved || has_moved;
    const bool is_on_device = communicator.poll_device();
    device_is_busy_ = device_is_busy_ || is_on_device;
    key = is_on_device || communicator.first() != nullptr ? std::next(key) : busy_.erase(key);
  }
  return moved;
}

void Communicators::abort() {
  for (auto& [key, communicator] : all_) communicator->abort_nccl();
  for (auto& [key, communicator] : all_) {
    if (communicator->has_task()) shared_.transport.keep_alive(std::move(communicator));
  }
  all_.clear();
  busy_.clear();
  device_is_busy_ = false;
}

}  // namespace ringfuse::comm
