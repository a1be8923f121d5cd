#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/groups/transfer_matcher.hpp>

namespace ringfuse::comm {
namespace {

bool is_meant_for(const SendOffer& offer, const GroupOperation& receive) {
  return offer.key == receive.group->key && offer.tag == receive.tag &&
         (receive.peer == GroupOperation::any_member || receive.peer == offer.member);
}

bool fits(const Signature& sent, const Signature& expected) {
  return sent.arithmetic.type == expected.arithmetic.type && sent.on_gpu == expected.on_gpu &&
         element_count(sent.shapes[0]) == element_count(expected.shapes[0]);
}

}  // namespace

void TransferMatcher::submit(GroupOperationPtr operation) {
  const Group& group = *operation->group;
  const Signature& signature = operation->signature;
  if (signature.collective == Collective::receive) {
    const auto found =
        std::ranges::find_if(offers_, [&](const Offered& each) { return is_meant_for(each.offer, *operation); });
    if (found == offers_.end()) {
      receives_[operation->serial] = operation;
      return;
    }
    accept(found->rank, found->offer, std::move(operation));
    offers_.erase(found);
    return;
  }
  const std::int64_t bytes = signature.wire_bytes();
  SendOffer offer{group.key, operation->serial, group.member, operation->tag, signature, operation->is_eager(), {}};
  if (offer.has_values && bytes > 0)
    offer.values.assign(static_cast<const char*>(operation->work.pieces[0].from), bytes);
  outgoing_.push_back(message_to(group.ranks[operation->peer], offer));
  if (offer.has_values) {
    outcomes_.push_back({std::move(operation)});
  } else {
    sends_[offer.serial] = std::move(operation);
  }
}

void TransferMatcher::handle(int from, SendOffer offer) {
  const auto found =
      std::ranges::find_if(receives_, [&](const auto& each) { return is_meant_for(offer, *each.second); });
  if (found == receives_.end()) return offers_.push_back({from, std::move(offer)});
  accept(from, offer, std::move(receives_.extract(found).mapped()));
}

void TransferMatcher::accept(int from, const SendOffer& offer, GroupOperationPtr receive) {
  const Group& group = *receive->group;
  receive->peer = offer.member;
  std::string error;
  if (!fits(offer.signature, receive->signature)) {
    error = fmt::format(
        "a send does not match its receive (tag {} in group '{}'): {} sends {}, but {} expects {}. Give both the same "
        "type, size and kind of device",
        offer.tag, group.name, names_(from), describe_tensors(offer.signature), names_(group.ranks[group.member]),
        describe_tensors(receive->signature));
  }
  if (!offer.has_values) outgoing_.push_back(message_to(from, SendReply{offer.serial, error}));
  if (error.empty()) std::ranges::copy(offer.values, static_cast<char*>(receive->work.pieces[0].to));
  outcomes_.push_back({std::move(receive), !offer.has_values && error.empty(), error});
}

void TransferMatcher::handle(const SendReply& reply) {
  outcomes_.push_back({std::move(sends_.at(reply.serial)), reply.error.empty(), reply.error});
  sends_.erase(reply.serial);
}

void TransferMatcher::cancel(const GroupOperation& operation) {
  sends_.erase(operation.serial);
  receives_.erase(operation.serial);
}

bool TransferMatcher::is_unmatched(const GroupOperation& operation) const {
  return sends_.contains(operation.serial) || receives_.contains(operation.serial);
}

void TransferMatcher::forget(std::uint64_t key) {
  offers_.remove_if([key](const Offered& each) { return each.offer.key == key; });
}

}  // namespace ringfuse::comm
