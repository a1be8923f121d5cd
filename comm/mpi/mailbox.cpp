#include <algorithm>
#include <list>
#include <utility>

#include <ringfuse/comm/mpi/transport.hpp>

namespace ringfuse::comm::mpi {
namespace {

class MpiMailbox final : public Mailbox {
 public:
  MpiMailbox(Library& library, MPI_Comm communicator) : library_(library), communicator_(communicator) {}

  ~MpiMailbox() override {
    library_.clean_up([this] {
      sending_.splice(sending_.end(), receiving_);
      for (Transfer& transfer : sending_) {
        if (transfer.request != MPI_REQUEST_NULL) MPI_Request_free(&transfer.request);
        Library::abandon(transfer.bytes);
      }
    });
  }

  bool exchange(std::vector<Letter>& outgoing, std::vector<Letter>& incoming) override {
    const Library::Lock lock = library_.try_lock();
    if (!lock) return false;
    for (Letter& letter : std::exchange(outgoing, {})) {
      Transfer& sent = sending_.emplace_back(letter.rank, std::move(letter.bytes));
      check(MPI_Isend(sent.bytes->data(), sent.size(), MPI_BYTE, sent.rank, tag, communicator_, &sent.request));
    }
    sending_.remove_if([](Transfer& transfer) { return transfer.is_done(); });
    while (start_receiving()) {
    }
    deliver(incoming);
    return true;
  }

  bool is_sending() const override { return !sending_.empty(); }

 private:
  static constexpr int tag = 1000;

  struct Transfer {
    Transfer(int other, std::string text) : rank(other), bytes(std::make_shared<std::string>(std::move(text))) {}

    int size() const { return static_cast<int>(bytes->size()); }
    bool is_done() {
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      return done != 0;
    }

    int rank;
    std::shared_ptr<std::string> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  bool start_receiving() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check(MPI_Improbe(MPI_ANY_SOURCE, tag, communicator_, &found, &message, &status));
    if (found == 0) return false;
    int size = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &size));
    Transfer& transfer = receiving_.emplace_back(status.MPI_SOURCE, std::string(size, '\0'));
    check(MPI_Imrecv(transfer.bytes->data(), size, MPI_BYTE, &message, &transfer.request));
    return true;
  }

  /// A long letter holds up the later ones of its sender, and no others.
  void deliver(std::vector<Letter>& incoming) {
    for (auto transfer = receiving_.begin(); transfer != receiving_.end();) {
      const bool is_first =
          std::ranges::find(receiving_.begin(), transfer, transfer->rank, &Transfer::rank) == transfer;
      if (!is_first || !transfer->is_done()) {
        ++transfer;
        continue;
      }
      incoming.push_back({transfer->rank, std::move(*transfer->bytes)});
      transfer = receiving_.erase(transfer);
    }
  }

  Library& library_;
  MPI_Comm communicator_;
  std::list<Transfer> sending_;
  std::list<Transfer> receiving_;
};

}  // namespace

std::unique_ptr<Mailbox> make_mailbox(Library& library, MPI_Comm communicator) {
  return std::make_unique<MpiMailbox>(library, communicator);
}

}  // namespace ringfuse::comm::mpi
