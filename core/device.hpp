#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/memory_pool.hpp>

// The seam between the back ends and everything else. Code above it treats every device as a GPU:
//  - The host never reads or writes device memory; it copies through a stream.
//  - Work runs at some time after it is queued, in order within its stream. Only events order two streams.
//  - Each stream has a pool, whose blocks are reused in that stream's order, so a block may be freed while work on it
//    is queued. Whoever lets another stream use a block makes that one wait for the owner first, and keeps the block
//    until that use is done or the owner has waited for it.

namespace ringfuse {

namespace kernels {
struct Kernel;
}

/// A point in a stream's work, as a CUDA event is.
class Event {
 public:
  virtual ~Event() = default;

  /// Whether the work before the latest record is done. An event that was never recorded counts as done.
  virtual bool done() = 0;
  virtual void synchronize() = 0;

  /// The time between two events by the device's clock, on any streams. Both must be from `make_timed_event`, and done.
  virtual double seconds_since(const Event& earlier) const = 0;

  /// `Stream::record` and `Stream::wait`, for a caller's own stream on this device, such as PyTorch's.
  virtual void record_on_external(void* /*external*/) {}
  virtual void make_external_wait(void* /*external*/) {}
};

/// For destructors: waits until the device has stopped using host memory that is about to be freed. A failed device
/// uses nothing any more, and its next call reports the failure, so none is reported here.
inline void wait_before_freeing(Event& event) noexcept {
  try {
    event.synchronize();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Which implementation of attention a stream has used.
struct AttentionPath {
  std::string text;      ///< As in "fused by cuDNN 9.19.0", or "not fused: " and why. Empty if there is nothing to say.
  bool is_slow = false;  ///< It is not fused, but could be with other libraries, sizes or GPUs.
};

/// How ops should lay their own tensors out, to suit a device's kernels.
struct PreferredLayout {
  std::int64_t logits_multiple = 1;  ///< Rows of logits are padded to it.
  bool has_relu_bits = false;        ///< See kernels::BatchNorm.
};

inline constexpr PreferredLayout gpu_layout{.logits_multiple = 128, .has_relu_bits = true};

/// A queue of work, as a CUDA stream is. One thread uses it at a time, but any other may `record` on it meanwhile.
class Stream {
 public:
  enum class Copy : std::uint8_t { to_device, to_host, on_device };

  virtual ~Stream() = default;

  virtual void launch(const kernels::Kernel& kernel) = 0;

  /// The sum of `kernels::flops_of` over all that was launched.
  virtual double flops() const = 0;

  /// Lets later fp32 products round their factors to TF32. Returns false if this device has no such mode.
  virtual bool allow_tf32() { return false; }

  /// Which implementation the launches of attention so far have taken, on a device that has several.
  virtual AttentionPath attention_path() const { return {}; }

  /// The host buffer must stay untouched until the copy is done. It should come from `Device::staging_memory`.
  virtual void copy(void* to, const void* from, std::int64_t bytes, Copy direction) = 0;
  virtual void zero(void* data, std::int64_t bytes) = 0;

  virtual void record(Event& event) = 0;

  /// Holds later work back until the work before the event's latest record, made before this call, is done.
  virtual void wait(Event& event) = 0;
  virtual void synchronize() = 0;

  /// Orders this stream with a caller's own stream on this device, such as PyTorch's: later work on the one that waits
  /// starts after all that is queued on the other.
  virtual void wait_for_external(void* /*external*/) {}
  virtual void make_external_wait(void* /*external*/) {}

  /// Device memory, aligned to 256 bytes.
  virtual MemoryPool& memory() = 0;

  /// For calling a vendor's library: makes the device this thread's current one, and returns the vendor's own stream.
  virtual void* bind_to_thread() = 0;
};

/// A CPU or a GPU. It must outlive its tensors, streams and events.
class Device {
 public:
  virtual ~Device() = default;

  /// "cpu" or "cuda".
  virtual std::string kind() const = 0;

  /// A line about the device, for logs.
  virtual std::string description() const = 0;

  /// The versions of the vendor's software behind it, which should be the same on all hosts.
  virtual std::string libraries() const = 0;

  /// A GPU's PCI bus id.
  virtual std::string bus_id() const { return ""; }

  /// The vendor's peak rate for dense matrix products in this type, in FLOP/s; 0 if it is not known.
  virtual double peak_flops(DType /*type*/, bool /*tf32*/) const { return 0; }

  virtual PreferredLayout preferred_layout() const { return {}; }

  /// Where tensors live.
  MemoryPool& memory() { return compute_stream().memory(); }

  /// Host memory that streams copy to and from without blocking.
  virtual MemoryPool& staging_memory() = 0;

  /// Where ops run.
  virtual Stream& compute_stream() = 0;

  /// A stream for communication or copies, which runs beside the compute stream with a higher priority.
  virtual std::unique_ptr<Stream> make_side_stream() = 0;

  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<Event> make_timed_event() = 0;

  /// For ProfileRange.
  virtual void begin_range(const char* /*name*/) {}
  virtual void end_range() {}
};

/// An NVTX range: names the work that this thread queues while it exists, for the device's profiler.
class ProfileRange {
 public:
  ProfileRange(Device& device, const char* name) : device_(device) { device.begin_range(name); }
  ~ProfileRange() { device_.end_range(); }
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;

 private:
  Device& device_;
};

}  // namespace ringfuse
