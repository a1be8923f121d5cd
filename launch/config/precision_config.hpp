#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/dtype.hpp>

namespace ringfuse::launch {

/// Apex's O0 to O3.
enum class OptLevel : std::uint8_t { o0, o1, o2, o3 };

/// Mixed precision: the type of the forward and backward passes, and loss scaling.
struct PrecisionConfig {
  std::optional<DType> amp;
  std::optional<OptLevel> opt_level;
  std::vector<std::pair<Op, Precision>> autocast_overrides;
  bool tf32 = false;
  std::optional<double> loss_scale;
  std::optional<double> static_loss_scale;
  bool gradient_ranges = false;

  DType compute_type() const { return amp.value_or(opt_level == OptLevel::o0 ? DType::fp32 : DType::fp16); }

  AutocastPolicy autocast() const {
    AutocastPolicy policy =
        opt_level > OptLevel::o1 ? AutocastPolicy::all_half(compute_type()) : AutocastPolicy(compute_type());
    for (const auto& [op, precision] : autocast_overrides) policy.set(op, precision);
    return policy;
  }

  /// The type in which the loader delivers inputs: the one that the first layer computes in.
  DType input_type() const {
    const AutocastPolicy policy = autocast();
    const DType type = compute_type();
    return policy.type_for(Op::conv2d, type) == type && policy.type_for(Op::linear, type) == type ? type : DType::fp32;
  }
};

}  // namespace ringfuse::launch
