#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/machine.hpp"

// NCCL's non-blocking all-reduce, over a mapped file that the unique id names. Sums go round a ring and are rounded at
// each hop. It cannot use MPI, which the product calls under a lock of its own.

using namespace emulator;  // NOLINT(google-build-using-namespace): the C functions must be global.

namespace {

/// What a rank shows the others. Only the pages that are used take up room.
struct Seat {
  std::atomic<std::size_t> identity;  ///< Of its host and GPU; not zero once it has joined.
  std::atomic<bool> aborted;
  std::atomic<std::uint64_t> posted;
  std::atomic<std::uint64_t> finished;
  std::size_t count;
  cudaDataType type;
  alignas(16) std::array<char, std::size_t{64} << 20U> values;
};

struct Communicator {
  std::span<Seat> seats;
  int rank = 0;
  int gpu = current_gpu();
  std::string path;
  ncclResult_t state = ncclInProgress;
  std::uint64_t calls = 0;
  std::function<void()> launch;  ///< Of a call that has returned ncclInProgress.

  ~Communicator() { munmap(seats.data(), seats.size_bytes()); }

  bool all(const auto& holds) const { return std::all_of(seats.begin(), seats.end(), holds); }

  void finish_joining() {
    if (!all([](const Seat& seat) { return seat.identity != 0; })) return;
    unlink(path.c_str());
    const bool alone =
        all([&](const Seat& seat) { return &seat == &seats[rank] || seat.identity != seats[rank].identity; });
    state = alone ? ncclSuccess : ncclInvalidUsage;
  }

  bool all_reduce(std::uint64_t number, void* data, std::size_t count, cudaDataType type) {
    if (seats[rank].aborted) return true;
    if (number == 21 && setting("RINGFUSE_EMULATOR_FAULT") == "link") state = ncclRemoteError;
    if (state == ncclRemoteError) return false;
    Seat& own = seats[rank];
    if (own.posted < number) {
      if (!all([&](const Seat& seat) { return seat.finished + 1 >= number; })) return false;
      const DeviceAccess access;
      std::memcpy(own.values.data(), data, count * size_of(type));
      own.count = count;
      own.type = type;
      own.posted = number;
    }
    if (!all([&](const Seat& seat) { return seat.posted >= number; })) return false;
    require(all([&](const Seat& seat) { return seat.count == count && seat.type == type; }),
            "NCCL: the ranks' calls differ");
    const DeviceAccess access;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = i * seats.size() / count;
      for (std::size_t hop = 0; hop < seats.size(); ++hop) {
        const float term = read(seats[(first + hop) % seats.size()].values.data(), type, i);
        write(data, type, i, hop == 0 ? term : read(data, type, i) + term);
      }
    }
    own.finished = number;
    return true;
  }
};

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name.
  std::shared_ptr<Communicator> shared = std::make_shared<Communicator>();
};

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = std::filesystem::temp_directory_path() / "emulated-nccl-XXXXXX";
  *id = {};
  pattern.copy(id->internal, sizeof id->internal - 1);
  return close(mkstemp(id->internal)) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const Call call("ncclCommInitRankConfig", "NCCL_ALGO=" + setting("NCCL_ALGO"));
  require(config->blocking == 0, "NCCL: a blocking communicator cannot be aborted safely");
  const int file = open(id.internal, O_RDWR);
  const std::size_t bytes = nranks * sizeof(Seat);
  require(file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0, "NCCL: not the id that ncclGetUniqueId made");
  Communicator& self = *(*comm = new ncclComm)->shared;
  self.seats = {static_cast<Seat*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)),
                bytes / sizeof(Seat)};
  close(file);
  self.rank = rank;
  self.path = id.internal;
  self.seats[rank].identity = std::hash<std::string>()(setting("NCCL_HOSTID") + '/' + std::to_string(self.gpu)) | 1U;
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Call call("ncclCommGetAsyncError");
  Communicator& self = *comm->shared;
  const bool was_launching = static_cast<bool>(self.launch);
  if (was_launching) {
    self.state = self.state == ncclInProgress ? ncclSuccess : self.state;
    std::exchange(self.launch, nullptr)();
  } else if (self.state == ncclInProgress) {
    self.finish_joining();
  }
  *state = was_launching ? ncclInProgress : self.state;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, std::size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  const Call call("ncclAllReduce", name_of(stream));
  Communicator& self = *comm->shared;
  const cudaDataType type = datatype == ncclFloat32 ? CUDA_R_32F : (datatype == ncclFloat16 ? CUDA_R_16F : CUDA_R_16BF);
  require(self.state != ncclInProgress, "NCCL: a call while the last one is in progress");
  require(self.gpu == current_gpu(), "NCCL: the communicator is of another device");
  require(op == ncclSum && sendbuff == recvbuff && count * size_of(type) <= sizeof(Seat::values), "NCCL: not emulated");
  require(is_device_memory(recvbuff, count * size_of(type)), "NCCL: not device memory, or past its allocation");
  if (self.state != ncclSuccess) return self.state;
  self.state = ncclInProgress;
  const auto work = [=, shared = comm->shared, number = ++self.calls] {
    return shared->all_reduce(number, recvbuff, count, type);
  };
  self.launch = [=] { enqueue(stream, work); };
  return ncclInProgress;
}

/// Ends this rank's work at once, and then waits for the other ranks' aborts, as the real one's proxy thread may.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Communicator& self = *comm->shared;
  self.seats[self.rank].aborted = true;
  while (!self.all([](const Seat& seat) { return seat.aborted.load(); })) usleep(1000);
  const Call call("ncclCommAbort");
  self.launch = nullptr;
  delete comm;
  return ncclSuccess;
}

}  // extern "C"
