#pragma once

#include <array>
#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cpu {

/// Blocks of memory that later work will use. A product prefetches a few of their lines at a time, so that memory
/// traffic overlaps with its arithmetic: the processor's own prefetcher rests while a kernel works in cache.
class Lookahead {
 public:
  static constexpr std::size_t slots = 4;

  /// Replaces the block in this slot. It is fetched within `turns` calls of `fetch`.
  void set(std::size_t slot, kernels::Operand first, std::int64_t stride, std::int64_t rows, std::int64_t columns,
           std::int64_t turns) {
    const std::int64_t size = size_of(first.type);
    const auto address = reinterpret_cast<std::uintptr_t>(first.data);
    const bool is_aligned = (address | stride * size) % line == 0;
    const std::int64_t lines = divide_up(columns * size, line) + (is_aligned ? 0 : 1);
    blocks_[slot] = {static_cast<const char*>(first.data), stride * size, rows, lines, 0,
                     divide_up(rows * lines, turns)};
  }

  void fetch() {
    for (Block& block : blocks_) {
      for (std::int64_t left = block.lines_in_turn; left > 0 && block.rows > 0;) {
        const std::int64_t end = block.next + left < block.lines ? block.next + left : block.lines;
        for (std::int64_t i = block.next; i < end; ++i) __builtin_prefetch(block.row + i * line, 0, 2);
        left -= end - block.next;
        block.next = end;
        if (end < block.lines) break;
        block.next = 0;
        block.row += block.stride;
        --block.rows;
      }
    }
  }

 private:
  static constexpr std::int64_t line = 64;

  struct Block {
    const char* row;
    std::int64_t stride;
    std::int64_t rows;
    std::int64_t lines;
    std::int64_t next;
    std::int64_t lines_in_turn;
  };

  std::array<Block, slots> blocks_{};
};

}  // namespace ringfuse::cpu
