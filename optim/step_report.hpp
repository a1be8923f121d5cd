#pragma once

#include <cstdint>
#include <string>

// What the distributed optimizer tells its caller about finished steps.
namespace ringfuse::optim {

/// A request from one rank to all others. It travels with the step's last reduction, so it costs no extra message.
enum class StepFlag : std::uint8_t { save, stop };
inline constexpr int step_flag_count = 2;

/// The outcome of one step. It is the same on all ranks.
struct StepReport {
  std::int64_t step = 0;  ///< Counts from 1.
  float loss = 0;
  float learning_rate = 0;
  float gradient_norm = 0;  ///< Before clipping.
  float loss_scale = 1;
  std::int64_t skipped_so_far = 0;
  std::string overflowed;  ///< For a skipped step, the first tensor in backward order whose gradient was not finite.
  std::uint16_t flags = 0;

  bool has(StepFlag flag) const { return (flags >> static_cast<unsigned>(flag) & 1U) != 0; }
};

/// What a checkpoint must hold beside the weights and the optimizer's state, for a resumed run to have the same bits.
struct Counters {
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t skipped_in_a_row = 0;
  float loss_scale = 1;          ///< For the next step.
  std::int32_t clean_steps = 0;  ///< Steps without an overflow since the loss scale last changed.
};

}  // namespace ringfuse::optim
