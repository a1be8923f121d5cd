#include <array>
#include <utility>

#include <ringfuse/comm/backends/mpi/deferred_free.hpp>
#include <ringfuse/comm/backoff.hpp>

namespace ringfuse::comm::mpi {

std::optional<PendingMessage> PendingMessage::receive(MPI_Comm communicator, int tag) {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status{};
  check(MPI_Improbe(MPI_ANY_SOURCE, tag, communicator, &found, &message, &status));
  if (found == 0) return std::nullopt;
  int size = 0;
  check(MPI_Get_count(&status, MPI_BYTE, &size));
  PendingMessage pending{status.MPI_SOURCE, std::make_shared<std::string>(size, '\0')};
  check(MPI_Imrecv(pending.bytes->data(), size, MPI_BYTE, &message, &pending.request));
  return pending;
}

bool PendingMessage::is_done() {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

class DeferredFreeList::Draining {
 public:
  explicit Draining(std::shared_ptr<CommunicatorState> state) : state_(std::move(state)) {}

  /// Returns whether there is no more to do.
  bool advance() {
    if (own_counts_.empty()) start_counting();
    int is_counted = 0;
    check(MPI_Test(&counting_, &is_counted, MPI_STATUS_IGNORE));
    if (is_counted == 0) return false;
    const auto [expected, ranks_that_abandoned] = totals_;
    if (ranks_that_abandoned > 0) {
      Library::abandon(state_);
      return true;
    }
    while (std::optional<PendingMessage> pending = PendingMessage::receive(state_->communicator, MPI_ANY_TAG)) {
      state_->unfinished.push_back(std::move(*pending));
      ++state_->received;
    }
    state_->unfinished.remove_if([](PendingMessage& pending) { return pending.is_done(); });
    if (state_->received < expected || !state_->unfinished.empty()) return false;
    check(MPI_Comm_free(&state_->communicator));
    return true;
  }

 private:
  void start_counting() {
    for (const std::int64_t sent : state_->sent)
      own_counts_.insert(own_counts_.end(), {sent, state_->was_abandoned ? 1 : 0});
    check(MPI_Ireduce_scatter_block(own_counts_.data(), totals_.data(), 2, MPI_INT64_T, MPI_SUM, state_->communicator,
                                    &counting_));
  }

  std::shared_ptr<CommunicatorState> state_;
  std::vector<std::int64_t> own_counts_;
  std::array<std::int64_t, 2> totals_{};
  MPI_Request counting_ = MPI_REQUEST_NULL;
};

DeferredFreeList::DeferredFreeList(std::shared_ptr<Library> library) : library_(std::move(library)) {}

DeferredFreeList::~DeferredFreeList() {
  for (const std::shared_ptr<Draining>& each : draining_) Library::abandon(each);
}

void DeferredFreeList::add(std::shared_ptr<CommunicatorState> state) {
  const Library::Lock held = library_->lock();
  draining_.push_back(std::make_shared<Draining>(std::move(state)));
}

bool DeferredFreeList::advance() {
  const Library::Lock held = library_->lock();
  for (auto each = draining_.begin(); each != draining_.end();)
    each = (*each)->advance() ? draining_.erase(each) : each + 1;
  return draining_.empty();
}

void DeferredFreeList::drain() {
  for (const Backoff backoff; !advance();) backoff.wait();
}

}  // namespace ringfuse::comm::mpi
