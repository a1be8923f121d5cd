#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/memory_pool.hpp>
#include <ringfuse/core/shape.hpp>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace ringfuse {
namespace {

/// Sixteen sizes for each power of two: nearly equal requests share blocks, and at most 6% or 2 MiB is wasted.
std::int64_t size_class(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  return round_up(bytes, std::clamp<std::int64_t>(power / 16, 256, 2 << 20));
}

double mebibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

class MemoryPool::Blocks {
 public:
  struct Block {
    void* data;
    std::int64_t bytes;
  };

  /// The pools that draw on the same memory.
  struct PoolGroup {
    std::mutex mutex;
    std::vector<std::weak_ptr<Blocks>> members;
  };

  std::shared_ptr<PoolGroup> group = std::make_shared<PoolGroup>();

  Advice advice;

  explicit Blocks(Source source) : source_(std::move(source)) {}
  ~Blocks() { release_free_blocks(); }

  Block allocate(std::int64_t bytes) {
    std::unique_lock lock(mutex_);
    if (!source_.caches) return allocate_from_source(bytes, lock);
    bytes = size_class(bytes);
    // A block of less than twice the size will do, so a short last batch reuses the memory of a full one, while a
    // 16-bit tensor does not take the block of an fp32 tensor of its shape.
    for (auto size = free_.lower_bound(bytes); size != free_.end() && size->first < 2 * bytes; ++size) {
      if (size->second.empty()) continue;
      const Block block{size->second.back(), size->first};  // The last one freed is the likeliest to be in cache.
      size->second.pop_back();
      count_use(block.bytes);
      return block;
    }
    return allocate_from_source(bytes, lock);
  }

  void deallocate(Block block) {
    const std::scoped_lock lock(mutex_);
    allow_access(block, 0);
    free_[block.bytes].push_back(block.data);
    usage_.in_use -= block.bytes;
    if (!source_.caches) release_free_blocks();
  }

  /// Tells AddressSanitizer which part of a block is handed out, or reuse would hide every overrun from it.
  void allow_access([[maybe_unused]] Block block, [[maybe_unused]] std::int64_t bytes) const {
#if defined(__SANITIZE_ADDRESS__)
    if (!source_.is_idle_when_freed) return;
    ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
    ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
#endif
  }

  Usage usage() {
    const std::scoped_lock lock(mutex_);
    return usage_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    usage_.peak = usage_.in_use;
  }

  void empty_cache() {
    const std::scoped_lock lock(mutex_);
    release_free_blocks();
  }

 private:
  void count_use(std::int64_t bytes) {
    usage_.in_use += bytes;
    usage_.peak = std::max(usage_.peak, usage_.in_use);
  }

  Block allocate_from_source(std::int64_t bytes, std::unique_lock<std::mutex>& lock) {
    void* data = source_.allocate(bytes);
    if (data == nullptr) {
      release_free_blocks();
      data = source_.allocate(bytes);
    }
    if (data == nullptr) {
      lock.unlock();  // Two pools may run out at once, and neither may hold its lock while it takes the other's.
      release_free_blocks_of_group();
      lock.lock();
      data = source_.allocate(bytes);
    }
    if (data == nullptr) {
      const std::int64_t held = usage_.held;
      lock.unlock();
      const std::string remedy = advice ? advice(held + (source_.free_bytes ? source_.free_bytes() : 0)) : "";
      throw Error(fmt::format("out of {} memory: wanted {:.1f} MiB on top of the {:.1f} MiB held{}. {}", source_.name,
                              mebibytes(bytes), mebibytes(held), source_.describe ? source_.describe() : "",
                              remedy.empty() ? "Use a smaller batch, or split it with --accumulate" : remedy));
    }
    count_use(bytes);
    usage_.held += bytes;
    ++usage_.source_allocations;
    return {data, bytes};
  }

  void release_free_blocks_of_group() const {
    const std::scoped_lock lock(group->mutex);
    for (const std::weak_ptr<Blocks>& each : group->members) {
      const std::shared_ptr<Blocks> member = each.lock();
      if (!member) continue;
      const std::scoped_lock theirs(member->mutex_);
      member->release_free_blocks();
    }
  }

  void release_free_blocks() {
    for (const auto& [bytes, blocks] : free_) {
      for (void* data : blocks) {
        allow_access({data, bytes}, bytes);
        source_.release(data, bytes);
      }
    }
    free_.clear();
    usage_.held = usage_.in_use;
  }

  Source source_;
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<void*>> free_;
  Usage usage_;
};

MemoryPool::MemoryPool(Source source) : blocks_(std::make_shared<Blocks>(std::move(source))) {
  blocks_->group->members.push_back(blocks_);
}

void MemoryPool::share_source_with(MemoryPool& other) {
  const std::shared_ptr<Blocks::PoolGroup> group = blocks_->group = other.blocks_->group;
  const std::scoped_lock lock(group->mutex);
  std::erase_if(group->members, [](const std::weak_ptr<Blocks>& member) { return member.expired(); });
  group->members.push_back(blocks_);
}

std::shared_ptr<void> MemoryPool::allocate(std::int64_t bytes) {
  const Blocks::Block block = blocks_->allocate(std::max<std::int64_t>(bytes, 1));
  blocks_->allow_access(block, bytes);
  return {block.data, [blocks = blocks_, block](void* /*data*/) { blocks->deallocate(block); }};
}

MemoryPool::Usage MemoryPool::usage() const { return blocks_->usage(); }
void MemoryPool::reset_peak() { blocks_->reset_peak(); }

void MemoryPool::set_advice(Advice advice) { blocks_->advice = std::move(advice); }

void MemoryPool::empty_cache() { blocks_->empty_cache(); }

}  // namespace ringfuse
