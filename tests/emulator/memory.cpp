#include <algorithm>
#include <cstring>
#include <map>

#include <sys/mman.h>

#include "emulator/machine.hpp"

// Device memory is one range of addresses, closed to the host and never reused. It starts as NaN. Each allocation is
// followed by a guard, which is checked when it is freed.

namespace emulator {
namespace {

constexpr std::size_t address_space = std::size_t{256} << 30U;
constexpr std::size_t guard_bytes = 4096;
constexpr std::size_t max_filled_bytes = std::size_t{128}
                                         << 20U;  // So that a huge tensor takes only the room that is used.
constexpr int fresh_byte = 0xFF;

using Allocations = std::map<const char*, std::size_t>;

struct Memory {
  char* start =
      static_cast<char*>(mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t next_offset = 0;
  std::size_t in_use = 0;
  std::size_t capacity = std::stoull(setting("RINGFUSE_EMULATOR_MIB", "8192")) << 20U;
  Allocations device;
  Allocations pinned;

  // Fewer pages make opening and closing it cheaper.
  Memory() {
    if (!is_dry()) madvise(start, address_space, MADV_HUGEPAGE);
  }
};

Memory& memory() {
  static Memory all;
  return all;
}

bool holds(const Allocations& allocations, const void* data, std::size_t bytes) {
  const auto* first = static_cast<const char*>(data);
  const auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return first + bytes <= start + size;
}

}  // namespace

bool is_device_memory(const void* data, std::size_t bytes) { return holds(memory().device, data, bytes); }
bool is_pinned_memory(const void* data, std::size_t bytes) { return holds(memory().pinned, data, bytes); }

// A dry run leaves the memory open, since closing it takes longer than all else that such a run does.
DeviceAccess::DeviceAccess() { mprotect(memory().start, address_space, PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() {
  if (!is_dry()) mprotect(memory().start, address_space, PROT_NONE);
}

void peek(void* to, const void* from, std::size_t bytes) {
  const std::scoped_lock lock(big_lock());
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace): these functions must be global.

extern "C" {

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  const Call call("cudaMalloc");
  current_gpu();
  Memory& all = memory();
  if (all.in_use + bytes > all.capacity) return cudaErrorMemoryAllocation;
  char* block = all.start + all.next_offset;
  all.next_offset += (bytes + 255) / 256 * 256 + guard_bytes;
  require(all.next_offset <= address_space, "out of addresses");
  all.in_use += bytes;
  all.device[block] = bytes;
  if (is_dry()) trace("in use", "-", {"", static_cast<std::int64_t>(all.in_use)});
  const DeviceAccess access;
  if (!is_dry()) std::memset(block, fresh_byte, std::min(bytes, max_filled_bytes));
  std::memset(block + bytes, fresh_byte, guard_bytes);
  *data = block;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  const Call call("cudaFree");
  drain_all();
  const auto block = memory().device.extract(static_cast<const char*>(data));
  require(!block.empty(), "cudaFree: not an allocation");
  memory().in_use -= block.mapped();
  const DeviceAccess access;
  for (std::size_t byte = 0; byte < guard_bytes; ++byte) {
    require(static_cast<unsigned char>(block.key()[block.mapped() + byte]) == fresh_byte,
            "a write past an allocation's end");
  }
  if (memory().device.empty()) madvise(memory().start, memory().next_offset, MADV_DONTNEED);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const Call call("cudaMemGetInfo");
  *total = memory().capacity;
  *free = *total - memory().in_use;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  const Call call("cudaHostAlloc");
  *data = std::memset(new char[bytes], fresh_byte, bytes);
  memory().pinned[static_cast<const char*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  const Call call("cudaFreeHost");
  require(memory().pinned.erase(static_cast<const char*>(data)) == 1, "cudaFreeHost: not an allocation");
  delete[] static_cast<char*>(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  const void* host = kind == cudaMemcpyHostToDevice ? from : (kind == cudaMemcpyDeviceToHost ? to : nullptr);
  std::unique_lock look(big_lock());
  const bool blocks = host != nullptr && !is_pinned_memory(host, count);
  look.unlock();

  const Call call(blocks ? "blocking cudaMemcpyAsync" : "cudaMemcpyAsync", name_of(stream),
                  {"copy", static_cast<std::int64_t>(host == nullptr ? 2 * count : count)});
  require(is_device_memory(to, count) == (kind != cudaMemcpyDeviceToHost) &&
              is_device_memory(from, count) == (kind != cudaMemcpyHostToDevice),
          "cudaMemcpyAsync: the direction does not fit the memory, or the copy runs past an allocation");
  enqueue(stream, [=] {
    require(host == nullptr || blocks || is_pinned_memory(host, count),
            "pinned memory was freed while a copy was queued");
    const DeviceAccess access;
    if (host != nullptr || !is_dry()) std::memcpy(to, from, count);
    return true;
  });
  if (blocks) drain(stream);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, std::size_t count, cudaStream_t stream) {
  const Call call("cudaMemsetAsync", name_of(stream), {"zeros", static_cast<std::int64_t>(count)});
  require(is_device_memory(data, count), "cudaMemsetAsync: not device memory");
  compute(stream, [=] { std::memset(data, value, count); });
  return cudaSuccess;
}

}  // extern "C"
