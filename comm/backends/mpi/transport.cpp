#include <array>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/transport.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm::mpi {
namespace {

int count_of(std::span<const std::byte> bytes) {
  if (!std::in_range<int>(bytes.size())) throw Error(fmt::format("a message of {} bytes is too long", bytes.size()));
  return static_cast<int>(bytes.size());
}

MPI_Datatype data_type(DType type) {
  if (type == DType::fp32 || type == DType::fp64) return type == DType::fp32 ? MPI_FLOAT : MPI_DOUBLE;
  return type == DType::int32 ? MPI_INT32_T : MPI_INT64_T;
}

MPI_Op operation(ReduceOp op) {
  if (op == ReduceOp::min || op == ReduceOp::max) return op == ReduceOp::min ? MPI_MIN : MPI_MAX;
  return op == ReduceOp::product ? MPI_PROD : MPI_SUM;
}

class MpiRequest final : public Request {
 public:
  MpiRequest(Library& library, std::shared_ptr<CommunicatorState> state)
      : library_(library), state_(std::move(state)) {}

  ~MpiRequest() override {
    if (handle == MPI_REQUEST_NULL) return;
    state_->was_abandoned = true;
    // Only a failing job leaves a receive behind. It must not write to memory that is about to be freed.
    if (!is_receive) return;
    library_.clean_up([this] {
      MPI_Cancel(&handle);
      MPI_Request_free(&handle);
    });
  }

  bool done() override {
    int finished = 1;
    if (handle != MPI_REQUEST_NULL) library_.call(MPI_Test, &handle, &finished, MPI_STATUS_IGNORE);
    return finished != 0;
  }

  MPI_Request handle = MPI_REQUEST_NULL;
  bool is_receive = false;

 private:
  Library& library_;
  std::shared_ptr<CommunicatorState> state_;
};

struct RankInfo {
  int rank = 0;
  int size = 1;
  int node_leader = 0;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(std::shared_ptr<Library> library, std::shared_ptr<DeferredFreeList> deferred_frees, RankInfo info,
               MPI_Comm owned)
      : library_(std::move(library)),
        deferred_frees_(std::move(deferred_frees)),
        info_(info),
        state_(std::make_shared<CommunicatorState>(CommunicatorState{owned, std::vector<std::int64_t>(info.size)})) {}

  ~MpiTransport() override {
    if (had_mailbox_) deferred_frees_->add(state_);
    if (had_mailbox_ || communicator() == MPI_COMM_NULL) return;
    // The standard calls this collective, but it only marks the communicator for release.
    library_->clean_up([this] { MPI_Comm_free(&state_->communicator); });
  }

  int rank() const override { return info_.rank; }
  int size() const override { return info_.size; }
  int node_leader() const override { return info_.node_leader; }

  std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) override {
    auto request = start(MPI_Isend, bytes.data(), count_of(bytes), MPI_BYTE, to, tag, communicator());
    ++state_->sent.at(to);
    return request;
  }

  std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) override {
    auto request = start(MPI_Irecv, bytes.data(), count_of(bytes), MPI_BYTE, from, tag, communicator());
    request->is_receive = true;
    ++state_->received;
    return request;
  }

  void keep_alive(std::shared_ptr<void> memory) override {
    state_->was_abandoned = true;
    Library::abandon(std::move(memory));
  }

  std::unique_ptr<Mailbox> open_mailbox() override {
    had_mailbox_ = true;
    return make_mailbox(*library_, *state_);
  }

  std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) override {
    return start(MPI_Ibcast, bytes.data(), count_of(bytes), MPI_BYTE, root, communicator());
  }

  std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    return start(MPI_Iallgather, own.data(), count_of(own), MPI_BYTE, all.data(), count_of(own), MPI_BYTE,
                 communicator());
  }

  std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) override {
    deferred_frees_->advance();  // Frees old communicators, so that a session can make any number of engines.
    auto transport = std::make_unique<MpiTransport>(library_, deferred_frees_, info_, MPI_COMM_NULL);
    auto request = start(MPI_Comm_idup, communicator(), &transport->state_->communicator);
    copy = std::move(transport);
    return request;
  }

  void all_reduce(std::span<std::byte> bytes, DType type, ReduceOp op) override {
    library_->call_and_block(MPI_Allreduce, MPI_IN_PLACE, bytes.data(),
                             count_of(bytes) / static_cast<int>(size_of(type)), data_type(type), operation(op),
                             communicator());
  }

 private:
  MPI_Comm communicator() const { return state_->communicator; }

  template <class Function, class... Arguments>
  std::unique_ptr<MpiRequest> start(Function function, Arguments... arguments) {
    auto request = std::make_unique<MpiRequest>(*library_, state_);
    library_->call(function, arguments..., &request->handle);
    return request;
  }

  std::shared_ptr<Library> library_;
  std::shared_ptr<DeferredFreeList> deferred_frees_;
  RankInfo info_;
  std::shared_ptr<CommunicatorState> state_;
  bool had_mailbox_ = false;
};

RankInfo query_rank_info(Library& library, MPI_Comm communicator) {
  RankInfo info;
  library.call(MPI_Comm_rank, communicator, &info.rank);
  library.call(MPI_Comm_size, communicator, &info.size);
  MPI_Comm node = MPI_COMM_NULL;
  library.call(MPI_Comm_split_type, communicator, MPI_COMM_TYPE_SHARED, info.rank, MPI_INFO_NULL, &node);
  info.node_leader = info.rank;
  library.call(MPI_Bcast, &info.node_leader, 1, MPI_INT, 0, node);
  library.call(MPI_Comm_free, &node);
  return info;
}

}  // namespace

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(fmt::format("MPI failed: {}. Check the network and the other ranks' logs", text.data()));
}

std::unique_ptr<Transport> make_transport(const std::shared_ptr<Library>& library,
                                          const std::shared_ptr<DeferredFreeList>& deferred_frees,
                                          MPI_Comm communicator) {
  MPI_Comm own = MPI_COMM_NULL;
  library->call(MPI_Comm_dup, communicator, &own);
  library->call(MPI_Comm_set_errhandler, own, MPI_ERRORS_RETURN);
  return std::make_unique<MpiTransport>(library, deferred_frees, query_rank_info(*library, own), own);
}

}  // namespace ringfuse::comm::mpi
