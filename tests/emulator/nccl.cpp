#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <utility>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/machine.hpp"

// NCCL's calls, over a mapped file that the unique id names. Sums go round a ring and are rounded at
// each hop. It cannot use MPI, which the product calls under a lock of its own.

using namespace emulator;  // NOLINT(google-build-using-namespace): the C functions must be global.

namespace {

template <class Use>
auto with_type(ncclDataType_t type, const Use& use) {
  if (type == ncclFloat16) return use(__half());
  if (type == ncclBfloat16) return use(__nv_bfloat16());
  if (type == ncclFloat32) return use(float());
  if (type == ncclFloat64) return use(double());
  if (type == ncclInt8) return use(std::int8_t());
  if (type == ncclInt32) return use(std::int32_t());
  if (type == ncclInt64) return use(std::int64_t());
  require(type == ncclUint8, "NCCL: that type is not emulated");
  return use(std::uint8_t());
}

template <class Stored>
Stored fold(ncclRedOp_t op, Stored first, Stored second) {
  using Wide = std::conditional_t<std::is_class_v<Stored>, float, Stored>;
  const auto a = static_cast<Wide>(first);
  const auto b = static_cast<Wide>(second);
  if (op == ncclMin || op == ncclMax) return Stored(op == ncclMin ? std::min(a, b) : std::max(a, b));
  require(op == ncclSum || op == ncclProd, "NCCL: that operation is not emulated");
  return Stored(static_cast<Wide>(op == ncclSum ? a + b : a * b));
}

/// The arguments of a collective that must be the same on all ranks.
struct CallArguments {
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;
  std::size_t call = 0;

  std::size_t bytes() const {
    return count * with_type(type, [](auto value) { return sizeof value; });
  }
  bool operator==(const CallArguments&) const = default;
};

/// Holds a message to one other rank.
struct Mailbox {
  std::atomic<std::size_t> bytes;
  std::array<char, std::size_t{32} << 20U> values;
};

/// One rank's part of the shared file. Only the pages that are used take up memory.
struct RankSlot {
  std::atomic<std::size_t> identity;  ///< A hash of its host and GPU; not zero once it has joined.
  std::atomic<bool> aborted;
  std::atomic<std::uint64_t> posted;
  std::atomic<std::uint64_t> finished;
  CallArguments arguments;
  std::array<Mailbox, 8> boxes;
  alignas(16) std::array<char, std::size_t{64} << 20U> values;
};

int nccl_version() { return std::stoi(setting("RINGFUSE_EMULATOR_NCCL", std::to_string(NCCL_VERSION_CODE).c_str())); }

/// As NCCL does when it first connects. The file's values go where the environment has none yet.
void read_configuration() {
  std::ifstream file(setting("NCCL_CONF_FILE"));
  for (std::string name, value; std::getline(file, name, '=') && std::getline(file, value);)
    setenv(name.c_str(), value.c_str(), /*overwrite=*/0);
  if (const std::string tuner = setting("NCCL_TUNER_PLUGIN"); !tuner.empty()) dlopen(tuner.c_str(), RTLD_NOW);
}

std::uint64_t collectives = 0;  ///< Counts the collectives of all communicators.

struct Communicator {
  std::span<RankSlot> slots;
  int rank = 0;
  int gpu = current_gpu();
  std::string path;
  bool is_blocking = false;
  std::string algorithm;
  ncclResult_t state = ncclInProgress;
  std::uint64_t calls = 0;
  std::function<void()> launch;  ///< Launches the call that has returned ncclInProgress.

  ~Communicator() { munmap(slots.data(), slots.size_bytes()); }

  bool all(const auto& holds) const { return std::all_of(slots.begin(), slots.end(), holds); }

  void finish_joining() {
    if (!all([](const RankSlot& slot) { return slot.identity != 0; })) return;
    unlink(path.c_str());
    algorithm = setting("NCCL_ALGO");  // The real one reads it on a thread, at any time up to here.
    const bool alone =
        all([&](const RankSlot& slot) { return &slot == &slots[rank] || slot.identity != slots[rank].identity; });
    state = alone ? ncclSuccess : ncclInvalidUsage;
  }

  /// Publishes `input`, and calls `finish` once all ranks have published theirs.
  bool rendezvous(std::uint64_t number, bool is_faulty, const CallArguments& arguments, std::span<const char> input,
                  const std::function<void()>& finish) {
    RankSlot& own = slots[rank];
    if (own.aborted) return true;
    if (is_faulty && setting("RINGFUSE_EMULATOR_FAULT") == "link") state = ncclRemoteError;
    if (state == ncclRemoteError || (is_faulty && setting("RINGFUSE_EMULATOR_FAULT") == "hang")) return false;
    if (own.posted < number) {
      if (!all([&](const RankSlot& slot) { return slot.finished + 1 >= number; })) return false;
      const DeviceAccess access;
      if (!is_dry()) std::ranges::copy(input, own.values.begin());
      own.arguments = arguments;
      own.posted = number;
    }
    if (!all([&](const RankSlot& slot) { return slot.posted >= number; })) return false;
    require(all([&](const RankSlot& slot) { return slot.arguments == arguments; }), "NCCL: the ranks' calls differ");
    const DeviceAccess access;
    if (!is_dry()) finish();
    own.finished = number;
    return true;
  }

  void reduce(const CallArguments& arguments, std::size_t first, void* out) const {
    with_type(arguments.type, [&]<class Stored>(Stored /*type*/) {
      for (std::size_t i = 0; i < arguments.count; ++i) {
        const auto term = [&](std::size_t hop) {
          const RankSlot& slot = slots[(i * slots.size() / arguments.count + hop) % slots.size()];
          return reinterpret_cast<const Stored*>(slot.values.data())[first + i];
        };
        Stored result = term(0);
        for (std::size_t hop = 1; hop < slots.size(); ++hop) result = fold(arguments.op, result, term(hop));
        static_cast<Stored*>(out)[i] = result;
      }
    });
  }

  bool pass(Mailbox& box, bool sends, std::span<char> data) const {
    if (slots[rank].aborted) return true;
    if ((box.bytes == 0) != sends) return false;
    require(sends || box.bytes == data.size(), "NCCL: a receive differs from its send");
    const DeviceAccess access;
    std::memcpy(sends ? box.values.data() : data.data(), sends ? data.data() : box.values.data(), data.size());
    box.bytes = sends ? data.size() : 0;
    return true;
  }
};

/// The calls between ncclGroupStart and ncclGroupEnd.
struct Group {
  bool is_open = false;
  std::shared_ptr<Communicator> communicator;
  cudaStream_t stream = nullptr;
  std::deque<std::function<bool()>> works;

  ncclResult_t launch() {
    if (!communicator) return ncclSuccess;
    Communicator& self = *std::exchange(communicator, nullptr);
    if (self.state != ncclSuccess) return self.state;
    self.launch = [on = stream, queued = std::exchange(works, {})] {
      for (const auto& work : queued) enqueue(on, work);
    };
    if (!self.is_blocking) return self.state = ncclInProgress;
    std::exchange(self.launch, nullptr)();
    return ncclSuccess;
  }
};

thread_local Group group;

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name.
  std::shared_ptr<Communicator> shared = std::make_shared<Communicator>();
};

namespace {

/// Sends go first, since in a group they wait for no receive.
ncclResult_t submit(ncclComm_t comm, cudaStream_t stream, std::function<bool()> work, bool is_send = false) {
  require(comm->shared->state != ncclInProgress, "NCCL: a call while the last one is in progress");
  require(comm->shared->gpu == current_gpu(), "NCCL: the communicator is of another device");
  group.communicator = comm->shared;
  group.stream = stream;
  group.works.insert(is_send ? group.works.begin() : group.works.end(), std::move(work));
  return group.is_open ? ncclSuccess : group.launch();
}

std::span<char> on_device(const void* data, std::size_t bytes) {
  require(bytes == 0 || is_device_memory(data, bytes), "NCCL: not device memory, or past its allocation");
  return {static_cast<char*>(const_cast<void*>(data)), bytes};
}

/// `own_at` is where the smaller buffer lies in the larger if the call is in place; no other overlap is allowed.
ncclResult_t collective(const char* name, ncclComm_t comm, cudaStream_t stream, CallArguments arguments,
                        std::span<char> in, std::span<char> out, std::size_t own_at,
                        const std::function<void()>& finish) {
  const Call call(name, name_of(stream),
                  {"collective: NCCL_ALGO=" + comm->shared->algorithm, static_cast<std::int64_t>(arguments.bytes())});
  const bool overlap = in.data() < out.data() + out.size() && out.data() < in.data() + in.size();
  require(!overlap || in.empty() || out.empty() ||
              (in.size() < out.size() ? in.data() == out.data() + own_at : out.data() == in.data() + own_at),
          "NCCL: the buffers overlap, but the call is not in place");
  require(is_dry() || in.size() <= sizeof(RankSlot::values), "NCCL: that size is not emulated");
  arguments.call = std::hash<std::string>()(name);
  return submit(comm, stream,
                [=, self = comm->shared, number = ++comm->shared->calls, is_faulty = ++collectives == 22] {
                  return self->rendezvous(number, is_faulty, arguments, in, finish);
                });
}

ncclResult_t point_to_point(bool sends, const void* data, CallArguments arguments, int peer, ncclComm_t comm,
                            cudaStream_t stream) {
  const Call call(sends ? "ncclSend" : "ncclRecv", name_of(stream));
  require(group.is_open, "NCCL: sends and receives that must move together belong in a group");
  require(arguments.bytes() > 0 && arguments.bytes() <= sizeof(Mailbox::values), "NCCL: that size is not emulated");
  const std::shared_ptr<Communicator> self = comm->shared;
  Mailbox* box = sends ? &self->slots[self->rank].boxes.at(peer) : &self->slots[peer].boxes.at(self->rank);
  return submit(
      comm, stream, [=, bytes = on_device(data, arguments.bytes())] { return self->pass(*box, sends, bytes); }, sends);
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetVersion(int* version) {
  *version = nccl_version();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = std::filesystem::temp_directory_path() / "emulated-nccl-XXXXXX";
  *id = {};
  pattern.copy(id->internal, sizeof id->internal - 1);
  return close(mkstemp(id->internal)) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const Call call("ncclCommInitRankConfig");
  static int communicators = 0;
  if (++communicators == 1) read_configuration();
  const bool is_old = nccl_version() < 22602;
  require(config->blocking == 0 || is_old, "NCCL: a blocking communicator cannot be aborted safely");
  require(config->blocking == 1 || !is_old || communicators == 1,
          "NCCL: before 2.26, a second non-blocking one crashes");
  const int file = open(id.internal, O_RDWR);
  const std::size_t bytes = nranks * sizeof(RankSlot);
  require(file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0, "NCCL: not the id that ncclGetUniqueId made");
  Communicator& self = *(*comm = new ncclComm)->shared;
  self.slots = {static_cast<RankSlot*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)),
                bytes / sizeof(RankSlot)};
  close(file);
  self.rank = rank;
  self.path = id.internal;
  self.is_blocking = config->blocking == 1;
  const int bus = setting("RINGFUSE_EMULATOR_FAULT") == "mig" ? 0 : self.gpu;
  self.slots[rank].identity = std::hash<std::string>()(setting("NCCL_HOSTID") + '/' + std::to_string(bus)) | 1U;
  for (; self.is_blocking && self.state == ncclInProgress; usleep(1000)) self.finish_joining();
  return self.state;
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

ncclResult_t ncclGroupStart() {
  group.is_open = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Call call("ncclGroupEnd");
  group.is_open = false;
  return group.launch();
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  const CallArguments arguments{count, type, op};
  return collective("ncclAllReduce", comm, stream, arguments, on_device(in, arguments.bytes()),
                    on_device(out, arguments.bytes()), 0,
                    [=, self = comm->shared] { self->reduce(arguments, 0, out); });
}

ncclResult_t ncclReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  const CallArguments arguments{count, type, op, root};
  const bool is_root = root == comm->shared->rank;
  return collective("ncclReduce", comm, stream, arguments, on_device(in, arguments.bytes()),
                    on_device(out, is_root ? arguments.bytes() : 0), 0, [=, self = comm->shared] {
                      if (is_root) self->reduce(arguments, 0, out);
                    });
}

ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  const CallArguments arguments{count, type, op};
  const std::shared_ptr<Communicator> self = comm->shared;
  return collective("ncclReduceScatter", comm, stream, arguments, on_device(in, arguments.bytes() * self->slots.size()),
                    on_device(out, arguments.bytes()), self->rank * arguments.bytes(),
                    [=] { self->reduce(arguments, self->rank * count, out); });
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const CallArguments arguments{count, type};
  const std::shared_ptr<Communicator> self = comm->shared;
  return collective("ncclAllGather", comm, stream, arguments, on_device(in, arguments.bytes()),
                    on_device(out, arguments.bytes() * self->slots.size()), self->rank * arguments.bytes(), [=] {
                      char* next = static_cast<char*>(out);
                      for (const RankSlot& slot : self->slots)
                        next = std::copy_n(slot.values.data(), arguments.bytes(), next);
                    });
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  const CallArguments arguments{count, type, ncclSum, root};
  const std::shared_ptr<Communicator> self = comm->shared;
  return collective("ncclBroadcast", comm, stream, arguments, on_device(in, root == self->rank ? arguments.bytes() : 0),
                    on_device(out, arguments.bytes()), 0,
                    [=] { std::memcpy(out, self->slots[root].values.data(), arguments.bytes()); });
}

ncclResult_t ncclSend(const void* in, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return point_to_point(true, in, {count, type}, peer, comm, stream);
}

ncclResult_t ncclRecv(void* out, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return point_to_point(false, out, {count, type}, peer, comm, stream);
}

/// Ends this rank's work at once, and then waits for the other ranks' aborts, as the real one's proxy thread may.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Communicator& self = *comm->shared;
  require(self.gpu == current_gpu(), "ncclCommAbort: the communicator is of another device");
  self.slots[self.rank].aborted = true;
  while (!self.all([](const RankSlot& slot) { return slot.aborted.load(); })) usleep(1000);
  const Call call("ncclCommAbort");
  self.launch = nullptr;
  delete comm;
  return ncclSuccess;
}

}  // extern "C"
