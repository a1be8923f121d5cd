#pragma once

#include <cstdint>

#include <ringfuse/core/random.hpp>

namespace ringfuse::launch {

/// `--seed`. Each use has a generator of its own, so that adding one changes no other.
struct Seed {
  /// The numbers are part of what a seed means: keep them.
  enum class Use : std::uint8_t {
    weights = 0,
    sample_order = 1,
    synthetic_training = 2,
    synthetic_held_out = 3,
    dropout = 4,
    augmentation = 5
  };

  std::int64_t value = 0;

  Random generator(Use use) const { return Random(value).fork(static_cast<std::uint64_t>(use)); }
};

}  // namespace ringfuse::launch
