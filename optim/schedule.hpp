#pragma once

#include <cstdint>

namespace ringfuse::optim {

enum class Decay : std::uint8_t { constant, linear, cosine };

/// The learning rate rises linearly and reaches `peak` on the last warm-up step. It then decays from `peak` towards
/// `floor`, which it would reach one step after the run, as PyTorch's LinearLR and CosineAnnealingLR do.
struct Schedule {
  Decay decay = Decay::constant;
  double peak = 0;
  double floor = 0;
  std::int64_t warmup_steps = 0;
  std::int64_t total_steps = 1;

  /// Steps count from 0.
  double rate_at(std::int64_t step) const;
};

}  // namespace ringfuse::optim
