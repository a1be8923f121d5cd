#include <array>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <ringfuse/comm/backends/nccl/communicator.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {
namespace {

/// In older versions, a second non-blocking communicator crashes NCCL.
constexpr int first_safe_version = 22602;

/// Sets NCCL_ALGO=Ring while the object lives. NCCL reads that variable as a communicator connects, and has no API for
/// it. Adding a variable is unsafe while NCCL's threads read the environment. So `reserve` adds it under another name
/// before they start, and only its first character changes later.
class ScopedRingAlgorithm {
 public:
  static void reserve() { [[maybe_unused]] static const int once = putenv(entry.data()); }

  ScopedRingAlgorithm() { entry[0] = 'N'; }
  ~ScopedRingAlgorithm() { entry[0] = '_'; }
  ScopedRingAlgorithm(const ScopedRingAlgorithm&) = delete;
  ScopedRingAlgorithm& operator=(const ScopedRingAlgorithm&) = delete;

 private:
  static inline std::array entry = std::to_array("_CCL_ALGO=Ring");
};

/// Searches the loaded libraries: NCCL also finds a tuner by default name or in a network plugin, and cannot be asked.
bool has_tuner_plugin() {
  std::vector<std::string> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &libraries);
  bool found = false;
  for (const std::string& path : libraries) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    for (int version = 1; version < 10; ++version)
      found = found || dlsym(library, fmt::format("ncclTunerPlugin_v{}", version).c_str()) != nullptr;
    dlclose(library);
  }
  return found;
}

}  // namespace

int nccl_version() {
  int code = 0;
  ncclGetVersion(&code);
  return code;
}

bool nccl_blocks() { return nccl_version() < first_safe_version; }

bool has_nccl_tuning() {
  const char* collnet = std::getenv("NCCL_COLLNET_ENABLE");
  return std::getenv("NCCL_ALGO") != nullptr || (collnet != nullptr && *collnet == '1') || has_tuner_plugin();
}

Task NcclCommunicator::connect(bool is_ring) {
  if (membership_.wants_ring) ScopedRingAlgorithm::reserve();
  stream_.bind_to_thread();
  ncclUniqueId id{};
  if (membership_.member == 0) require_success(ncclGetUniqueId(&id));
  Work share{Collective::broadcast, {DType::uint8}};
  share.pieces.push_back({&id, &id, sizeof id});
  co_await membership_.host.run(share);

  std::optional<ScopedRingAlgorithm> ring;
  if (is_ring) ring.emplace();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = nccl_blocks() ? 1 : 0;
  stream_.bind_to_thread();  // The task may have resumed on another thread.
  require_success(ncclCommInitRankConfig(&handle_, membership_.members, id, membership_.member, &config));
  co_await [&] { return !in_progress(); };
}

void NcclCommunicator::require_success(ncclResult_t result) const {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(fmt::format(
      "NCCL failed: {}{}{}. Check the network and the other ranks' logs; NCCL_DEBUG=INFO shows details, and {} "
      "avoids NCCL",
      ncclGetErrorString(result), detail.empty() ? "" : ": ", detail, membership_.mpi_setting));
}

bool NcclCommunicator::in_progress() const {
  if (handle_ == nullptr) return false;
  ncclResult_t state = ncclSuccess;
  require_success(ncclCommGetAsyncError(handle_, &state));
  require_success(state);
  return state == ncclInProgress;
}

void NcclCommunicator::start_abort() {
  if (handle_ == nullptr) return;
  std::packaged_task<void()> abort([handle = std::exchange(handle_, nullptr), &stream = stream_] {
    stream.bind_to_thread();  // Otherwise NCCL would create a CUDA context on GPU 0.
    ncclCommAbort(handle);
  });
  aborted_ = abort.get_future();
  aborting_ = std::thread(std::move(abort));
}

/// An abort may wait for the node's other ranks to abort too, which they never do after an error on only this rank. So
/// its thread is detached after a timeout.
NcclCommunicator::~NcclCommunicator() {
  start_abort();
  if (!aborting_.joinable()) return;
  if (aborted_.wait_for(std::chrono::seconds(2)) == std::future_status::ready) {
    aborting_.join();
  } else {
    aborting_.detach();
  }
}

}  // namespace ringfuse::comm
