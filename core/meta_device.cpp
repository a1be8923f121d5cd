#include <cstring>
#include <utility>
#include <vector>

#include <sys/mman.h>

#include <ringfuse/core/meta_device.hpp>

namespace ringfuse {
namespace {

/// Hands out distinct addresses in a few mappings that the blocks share. They are valid, since a program's own op may
/// touch its tensors on the CPU, and untouched pages cost nothing.
class SharedAddresses {
 public:
  SharedAddresses() = default;
  SharedAddresses(const SharedAddresses&) = delete;
  SharedAddresses& operator=(const SharedAddresses&) = delete;
  ~SharedAddresses() {
    for (const auto& [start, size] : mappings_) munmap(start, size);
  }

  void* allocate(std::int64_t bytes) {
    constexpr std::int64_t alignment = 256;
    constexpr std::int64_t spread = std::int64_t{16} << 20;
    if (mappings_.empty() || mappings_.back().second < bytes + spread) {
      const std::int64_t size = bytes + bytes / 2 + 2 * spread;
      void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (start == MAP_FAILED) return nullptr;
      mappings_.emplace_back(static_cast<std::byte*>(start), size);
    }
    return mappings_.back().first + blocks_++ * alignment % spread;
  }

 private:
  std::vector<std::pair<std::byte*, std::int64_t>> mappings_;
  std::int64_t blocks_ = 0;
};

class MetaEvent final : public Event {
 public:
  bool done() override { return true; }
  void synchronize() override {}
  double seconds_since(const Event& /*earlier*/) const override { return 0; }
};

class MetaStream final : public Stream {
 public:
  explicit MetaStream(MemoryPool& pool) : pool_(pool) {}

  void launch(const kernels::Kernel& /*kernel*/) override {}
  double flops() const override { return 0; }
  void copy(void* to, const void* /*from*/, std::int64_t bytes, Copy direction) override {
    if (direction == Copy::to_host && bytes > 0) std::memset(to, 0, bytes);
  }
  void zero(void* /*data*/, std::int64_t /*bytes*/) override {}
  void record(Event& /*event*/) override {}
  void wait(Event& /*event*/) override {}
  void synchronize() override {}
  MemoryPool& memory() override { return pool_; }
  void* bind_to_thread() override { return nullptr; }

 private:
  MemoryPool& pool_;
};

class MetaDevice final : public Device {
 public:
  MetaDevice(std::string kind, PreferredLayout layout)
      : kind_(std::move(kind)),
        layout_(layout),
        pool_({"virtual",
               [addresses = std::make_shared<SharedAddresses>()](std::int64_t bytes) {
                 return addresses->allocate(bytes);
               },
               [](void* /*block*/, std::int64_t /*bytes*/) {}}) {}

  std::string kind() const override { return kind_; }
  std::string description() const override { return "meta"; }
  std::string libraries() const override { return {}; }
  PreferredLayout preferred_layout() const override { return layout_; }
  MemoryPool& staging_memory() override { return pool_; }
  Stream& compute_stream() override { return stream_; }
  std::unique_ptr<Stream> make_side_stream() override { return std::make_unique<MetaStream>(pool_); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<MetaEvent>(); }
  std::unique_ptr<Event> make_timed_event() override { return make_event(); }

 private:
  std::string kind_;
  PreferredLayout layout_;
  MemoryPool pool_;
  MetaStream stream_{pool_};
};

}  // namespace

std::unique_ptr<Device> make_meta_device(std::string kind, PreferredLayout layout) {
  return std::make_unique<MetaDevice>(std::move(kind), layout);
}

}  // namespace ringfuse
