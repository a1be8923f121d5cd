#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace ringfuse {

/// A caching allocator: it keeps freed blocks for reuse, so that a steady training step allocates nothing from the
/// system. Thread-safe. Blocks may outlive the pool.
class MemoryPool {
 public:
  /// Where the memory comes from. `allocate` returns null when there is none left.
  struct Source {
    std::string name;
    std::function<void*(std::int64_t bytes)> allocate;
    std::function<void(void* block, std::int64_t bytes)> release;
    std::function<std::string()> describe{};  ///< Optional: what to add to the message when it has run out.
    bool is_idle_when_freed = false;  ///< No queued work still uses a freed block, so AddressSanitizer may watch it.
    bool caches =
        true;  ///< If not, each block has its exact size and goes straight back, so that a checker sees overruns.
    std::function<std::int64_t()> free_bytes{};  ///< Optional: what is left of it.
  };

  struct Usage {
    std::int64_t in_use = 0;  ///< Bytes handed out.
    std::int64_t peak = 0;    ///< The most in use since `reset_peak`.
    std::int64_t held = 0;    ///< Bytes taken from the source, in use or not.
    std::int64_t source_allocations = 0;
  };

  explicit MemoryPool(Source source);

  /// Groups pools that draw on the same memory, as the streams of one GPU do: one that runs out releases the free
  /// blocks of all before it fails. Call it before this pool is used.
  void share_source_with(MemoryPool& other);

  /// The block returns to the pool when the last pointer to it goes.
  std::shared_ptr<void> allocate(std::int64_t bytes);

  Usage usage() const;
  void reset_peak();

  /// Gives the remedy for running out, from the bytes that the pool holds or could still get. If it returns nothing,
  /// the message has a general one. Set it while no other thread uses the pool.
  using Advice = std::function<std::string(std::int64_t available)>;
  void set_advice(Advice advice);

  /// Gives the free blocks back to the source, as `torch.cuda.empty_cache` does.
  void empty_cache();

 private:
  class Blocks;
  std::shared_ptr<Blocks> blocks_;
};

}  // namespace ringfuse
