#include <algorithm>
#include <list>
#include <utility>

#include <ringfuse/comm/backends/mpi/transport.hpp>

namespace ringfuse::comm::mpi {
namespace {

class MpiMailbox final : public Mailbox {
 public:
  MpiMailbox(Library& library, CommunicatorState& state) : library_(library), state_(state) {}

  ~MpiMailbox() override {
    state_.unfinished.splice(state_.unfinished.end(), sending_);
    state_.unfinished.splice(state_.unfinished.end(), receiving_);
  }

  bool exchange(std::vector<Message>& outgoing, std::vector<Message>& incoming) override {
    const Library::Lock lock = library_.try_lock();
    if (!lock) return false;
    for (Message& message : std::exchange(outgoing, {})) {
      const auto bytes = std::make_shared<std::string>(std::move(message.bytes));
      PendingMessage& sent = sending_.emplace_back(PendingMessage{message.rank, bytes});
      check(MPI_Isend(bytes->data(), static_cast<int>(bytes->size()), MPI_BYTE, sent.rank, tag, state_.communicator,
                      &sent.request));
      ++state_.sent.at(sent.rank);
    }
    sending_.remove_if([](PendingMessage& pending) { return pending.is_done(); });
    while (std::optional<PendingMessage> pending = PendingMessage::receive(state_.communicator, tag)) {
      receiving_.push_back(std::move(*pending));
      ++state_.received;
    }
    deliver(incoming);
    return true;
  }

  bool is_sending() const override { return !sending_.empty(); }

 private:
  static constexpr int tag = Transport::tag_count;

  /// Keeps each sender's order: a long message delays later ones from its sender, and no others.
  void deliver(std::vector<Message>& incoming) {
    for (auto pending = receiving_.begin(); pending != receiving_.end();) {
      const bool is_first =
          std::ranges::find(receiving_.begin(), pending, pending->rank, &PendingMessage::rank) == pending;
      if (!is_first || !pending->is_done()) {
        ++pending;
        continue;
      }
      incoming.push_back({pending->rank, std::move(*pending->bytes)});
      pending = receiving_.erase(pending);
    }
  }

  Library& library_;
  CommunicatorState& state_;
  std::list<PendingMessage> sending_;
  std::list<PendingMessage> receiving_;
};

}  // namespace

std::unique_ptr<Mailbox> make_mailbox(Library& library, CommunicatorState& state) {
  return std::make_unique<MpiMailbox>(library, state);
}

}  // namespace ringfuse::comm::mpi
