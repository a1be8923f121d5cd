#include <algorithm>
#include <list>
#include <utility>

#include <ringfuse/comm/backends/mpi/transport.hpp>

namespace ringfuse::comm::mpi {
namespace {

class MpiMailbox final : public Mailbox {
 public:
  MpiMailbox(Library& library, Traffic& traffic) : library_(library), traffic_(traffic) {}

  ~MpiMailbox() override {
    traffic_.unfinished.splice(traffic_.unfinished.end(), sending_);
    traffic_.unfinished.splice(traffic_.unfinished.end(), receiving_);
  }

  bool exchange(std::vector<Message>& outgoing, std::vector<Message>& incoming) override {
    const Library::Lock lock = library_.try_lock();
    if (!lock) return false;
    for (Message& letter : std::exchange(outgoing, {})) {
      const auto bytes = std::make_shared<std::string>(std::move(letter.bytes));
      Parcel& sent = sending_.emplace_back(Parcel{letter.rank, bytes});
      check(MPI_Isend(bytes->data(), static_cast<int>(bytes->size()), MPI_BYTE, sent.rank, tag, traffic_.communicator,
                      &sent.request));
      ++traffic_.sent.at(sent.rank);
    }
    sending_.remove_if([](Parcel& parcel) { return parcel.is_done(); });
    while (std::optional<Parcel> parcel = Parcel::receive(traffic_.communicator, tag)) {
      receiving_.push_back(std::move(*parcel));
      ++traffic_.received;
    }
    deliver(incoming);
    return true;
  }

  bool is_sending() const override { return !sending_.empty(); }

 private:
  static constexpr int tag = 1000;

  /// A long letter holds up the later ones of its sender, and no others.
  void deliver(std::vector<Message>& incoming) {
    for (auto parcel = receiving_.begin(); parcel != receiving_.end();) {
      const bool is_first = std::ranges::find(receiving_.begin(), parcel, parcel->rank, &Parcel::rank) == parcel;
      if (!is_first || !parcel->is_done()) {
        ++parcel;
        continue;
      }
      incoming.push_back({parcel->rank, std::move(*parcel->bytes)});
      parcel = receiving_.erase(parcel);
    }
  }

  Library& library_;
  Traffic& traffic_;
  std::list<Parcel> sending_;
  std::list<Parcel> receiving_;
};

}  // namespace

std::unique_ptr<Mailbox> make_mailbox(Library& library, Traffic& traffic) {
  return std::make_unique<MpiMailbox>(library, traffic);
}

}  // namespace ringfuse::comm::mpi
