#include <algorithm>
#include <array>
#include <mutex>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <mpi.h>

#include <ringfuse/comm/mpi/session.hpp>

namespace ringfuse::comm::mpi {

/// Lets one thread at a time into MPI. Calls that are made while several threads run never block, so none waits long.
class Library {
 public:
  template <class... Parameters, class... Arguments>
  void call(int (*function)(Parameters...), Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    const int code = function(arguments...);
    if (code == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    throw Error(fmt::format("MPI failed: {}. Check the network and the other ranks' logs", text.data()));
  }

  /// For destructors, which have no way to report.
  template <class Work>
  void clean_up(const Work& work) {
    const std::scoped_lock lock(mutex_);
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0) work();
  }

 private:
  std::mutex mutex_;
};

namespace {

int count_of(std::span<const std::byte> bytes) {
  if (!std::in_range<int>(bytes.size())) throw Error(fmt::format("a message of {} bytes is too long", bytes.size()));
  return static_cast<int>(bytes.size());
}

class MpiRequest final : public Request {
 public:
  explicit MpiRequest(Library& library) : library_(library) {}

  ~MpiRequest() override {
    // Only a failing job leaves a receive behind. It must not write to memory that is about to be freed.
    if (!is_receive || handle == MPI_REQUEST_NULL) return;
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
};

struct Place {
  int rank = 0;
  int size = 1;
  int node_leader = 0;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(std::shared_ptr<Library> library, Place place, MPI_Comm owned)
      : library_(std::move(library)), place_(place), communicator_(owned) {}

  ~MpiTransport() override {
    // Collective by the standard's letter, but it only marks the communicator for release.
    if (communicator_ != MPI_COMM_NULL) library_->clean_up([this] { MPI_Comm_free(&communicator_); });
  }

  int rank() const override { return place_.rank; }
  int size() const override { return place_.size; }
  int node_leader() const override { return place_.node_leader; }

  std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) override {
    return start(MPI_Isend, bytes.data(), count_of(bytes), MPI_BYTE, to, tag, communicator_);
  }

  std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) override {
    auto request = start(MPI_Irecv, bytes.data(), count_of(bytes), MPI_BYTE, from, tag, communicator_);
    request->is_receive = true;
    return request;
  }

  std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) override {
    return start(MPI_Ibcast, bytes.data(), count_of(bytes), MPI_BYTE, root, communicator_);
  }

  std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    return start(MPI_Iallgather, own.data(), count_of(own), MPI_BYTE, all.data(), count_of(own), MPI_BYTE,
                 communicator_);
  }

  std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) override {
    auto transport = std::make_unique<MpiTransport>(library_, place_, MPI_COMM_NULL);
    auto request = start(MPI_Comm_idup, communicator_, &transport->communicator_);
    copy = std::move(transport);
    return request;
  }

 private:
  template <class Function, class... Arguments>
  std::unique_ptr<MpiRequest> start(Function function, Arguments... arguments) {
    auto request = std::make_unique<MpiRequest>(*library_);
    library_->call(function, arguments..., &request->handle);
    return request;
  }

  std::shared_ptr<Library> library_;
  Place place_;
  MPI_Comm communicator_;
};

Place find_place(Library& library, MPI_Comm communicator) {
  Place place;
  library.call(MPI_Comm_rank, communicator, &place.rank);
  library.call(MPI_Comm_size, communicator, &place.size);
  MPI_Comm node = MPI_COMM_NULL;
  library.call(MPI_Comm_split_type, communicator, MPI_COMM_TYPE_SHARED, place.rank, MPI_INFO_NULL, &node);
  place.node_leader = place.rank;
  library.call(MPI_Bcast, &place.node_leader, 1, MPI_INT, 0, node);
  library.call(MPI_Comm_free, &node);
  return place;
}

}  // namespace

Session::Session() : library_(std::make_shared<Library>()) {
  int granted = MPI_THREAD_SINGLE;
  library_->call(MPI_Init_thread, nullptr, nullptr, static_cast<int>(MPI_THREAD_SERIALIZED), &granted);
  if (granted < MPI_THREAD_SERIALIZED) {
    throw Error(
        fmt::format("{} does not grant MPI_THREAD_SERIALIZED, which the background thread needs. Use an MPI that "
                    "was built with thread support",
                    library_version()));
  }
  MPI_Comm communicator = MPI_COMM_NULL;
  library_->call(MPI_Comm_dup, MPI_COMM_WORLD, &communicator);
  library_->call(MPI_Comm_set_errhandler, communicator, MPI_ERRORS_RETURN);
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  library_->call(MPI_Get_processor_name, host.data(), &length);
  world_ = std::make_unique<World>(
      std::make_unique<MpiTransport>(library_, find_place(*library_, communicator), communicator), host.data());
}

void Session::finish() {
  world_.reset();
  library_->call(MPI_Finalize);
}

void Session::abort(int status) { library_->call(MPI_Abort, MPI_COMM_WORLD, status); }

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::string version = text.data();
  version.resize(std::min(version.find_first_of(",\n"), version.size()));
  std::replace(version.begin(), version.end(), '\t', ' ');
  return version;
}

}  // namespace ringfuse::comm::mpi
