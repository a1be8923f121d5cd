#pragma once

#include <cstdint>

#include <ringfuse/core/formula.hpp>

namespace ringfuse {

/// A counter-based generator on SplitMix64's mixing function. A value depends on the key and its index alone, so it is
/// the same on every rank, thread and standard library.
class Random {
 public:
  RINGFUSE_FORMULA constexpr explicit Random(std::uint64_t seed) : key_(mix(seed + golden_ratio)) {}

  /// An independent generator for one use of this one: an epoch, a sample, a tensor.
  constexpr Random fork(std::uint64_t use) const { return Random(~bits(use)); }

  RINGFUSE_FORMULA constexpr std::uint64_t bits(std::uint64_t index) const {
    return mix(key_ + (index + 1) * golden_ratio);
  }

  /// A uniform value in [0, 1).
  RINGFUSE_FORMULA constexpr float uniform(std::uint64_t index) const {
    return static_cast<float>(static_cast<std::int32_t>(bits(index) >> 40U)) * 0x1p-24F;
  }

  /// A uniform integer from 0 to `count` - 1.
  constexpr std::int64_t below(std::int64_t count, std::uint64_t index) const {
    return static_cast<std::int64_t>(bits(index) % static_cast<std::uint64_t>(count));
  }

 private:
  static constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;

  static RINGFUSE_FORMULA constexpr std::uint64_t mix(std::uint64_t word) {
    word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9U;
    word = (word ^ (word >> 27U)) * 0x94D049BB133111EBU;
    return word ^ (word >> 31U);
  }

  std::uint64_t key_;
};

}  // namespace ringfuse
