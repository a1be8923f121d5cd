#include <array>
#include <utility>

#include <ringfuse/comm/backends/mpi/retired.hpp>
#include <ringfuse/comm/backoff.hpp>

namespace ringfuse::comm::mpi {

std::optional<Parcel> Parcel::receive(MPI_Comm communicator, int tag) {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status{};
  check(MPI_Improbe(MPI_ANY_SOURCE, tag, communicator, &found, &message, &status));
  if (found == 0) return std::nullopt;
  int size = 0;
  check(MPI_Get_count(&status, MPI_BYTE, &size));
  Parcel parcel{status.MPI_SOURCE, std::make_shared<std::string>(size, '\0')};
  check(MPI_Imrecv(parcel.bytes->data(), size, MPI_BYTE, &message, &parcel.request));
  return parcel;
}

bool Parcel::is_done() {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

class RetiredCommunicators::Draining {
 public:
  explicit Draining(std::shared_ptr<Traffic> traffic) : traffic_(std::move(traffic)) {}

  /// Returns whether there is no more to do.
  bool advance() {
    if (own_counts_.empty()) start_counting();
    int is_counted = 0;
    check(MPI_Test(&counting_, &is_counted, MPI_STATUS_IGNORE));
    if (is_counted == 0) return false;
    const auto [expected, ranks_that_gave_up] = totals_;
    if (ranks_that_gave_up > 0) {
      Library::abandon(traffic_);
      return true;
    }
    while (std::optional<Parcel> parcel = Parcel::receive(traffic_->communicator, MPI_ANY_TAG)) {
      traffic_->unfinished.push_back(std::move(*parcel));
      ++traffic_->received;
    }
    traffic_->unfinished.remove_if([](Parcel& parcel) { return parcel.is_done(); });
    if (traffic_->received < expected || !traffic_->unfinished.empty()) return false;
    check(MPI_Comm_free(&traffic_->communicator));
    return true;
  }

 private:
  void start_counting() {
    for (const std::int64_t sent : traffic_->sent)
      own_counts_.insert(own_counts_.end(), {sent, traffic_->was_given_up ? 1 : 0});
    check(MPI_Ireduce_scatter_block(own_counts_.data(), totals_.data(), 2, MPI_INT64_T, MPI_SUM, traffic_->communicator,
                                    &counting_));
  }

  std::shared_ptr<Traffic> traffic_;
  std::vector<std::int64_t> own_counts_;
  std::array<std::int64_t, 2> totals_{};
  MPI_Request counting_ = MPI_REQUEST_NULL;
};

RetiredCommunicators::RetiredCommunicators(std::shared_ptr<Library> library) : library_(std::move(library)) {}

RetiredCommunicators::~RetiredCommunicators() {
  for (const std::shared_ptr<Draining>& each : draining_) Library::abandon(each);
}

void RetiredCommunicators::add(std::shared_ptr<Traffic> traffic) {
  const Library::Lock held = library_->lock();
  draining_.push_back(std::make_shared<Draining>(std::move(traffic)));
}

bool RetiredCommunicators::advance() {
  const Library::Lock held = library_->lock();
  for (auto each = draining_.begin(); each != draining_.end();)
    each = (*each)->advance() ? draining_.erase(each) : each + 1;
  return draining_.empty();
}

void RetiredCommunicators::drain() {
  for (const Backoff backoff; !advance();) backoff.wait();
}

}  // namespace ringfuse::comm::mpi
