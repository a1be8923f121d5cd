#include <chrono>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>

#include <ringfuse/core/cpu/host_memory_device.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::cpu {
namespace {

void* allocate_host_memory(std::int64_t bytes) {
  constexpr std::int64_t huge_page = std::int64_t{2} << 20;
  const bool large = bytes >= huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, large ? huge_page : 256, bytes) != 0) return nullptr;
  if (large) madvise(data, bytes, MADV_HUGEPAGE);  // Only advice: fewer TLB misses where the kernel takes it.
  return data;
}

class CpuEvent final : public Event {
 public:
  explicit CpuEvent(bool is_timed) : is_timed_(is_timed) {}

  bool done() override { return true; }
  void synchronize() override {}

  void record() {
    if (is_timed_) time_ = std::chrono::steady_clock::now();
  }

  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - static_cast<const CpuEvent&>(earlier).time_).count();
  }

 private:
  bool is_timed_;
  std::chrono::steady_clock::time_point time_;
};

}  // namespace

void HostMemoryStream::launch(const kernels::Kernel& /*kernel*/) {
  throw Error("this tensor is in host memory that only communication uses, so no op can run on it. Put it on a device");
}

void HostMemoryStream::copy(void* to, const void* from, std::int64_t bytes, Copy /*direction*/) {
  if (bytes > 0) std::memmove(to, from, bytes);
}

void HostMemoryStream::zero(void* data, std::int64_t bytes) { std::memset(data, 0, bytes); }
void HostMemoryStream::record(Event& event) { static_cast<CpuEvent&>(event).record(); }

HostMemoryDevice::HostMemoryDevice()
    : pool_({"host",
             allocate_host_memory,
             [](void* data, std::int64_t /*bytes*/) { std::free(data); },
             {},
             /*is_idle_when_freed=*/true}) {}

std::unique_ptr<Event> HostMemoryDevice::make_event() { return std::make_unique<CpuEvent>(/*is_timed=*/false); }
std::unique_ptr<Event> HostMemoryDevice::make_timed_event() { return std::make_unique<CpuEvent>(/*is_timed=*/true); }

}  // namespace ringfuse::cpu
