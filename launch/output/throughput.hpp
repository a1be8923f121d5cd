#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/launch/output/json_record.hpp>

namespace ringfuse::launch {

/// Converts a job's samples per second to tokens per second, FLOP/s and utilisation.
struct Throughput {
  std::int64_t tokens_per_sample = 0;  ///< 0 for images.
  double flops_per_sample = 0;         ///< 0 until it is known.
  double peak_flops_per_s = 0;         ///< The sum over all ranks; 0 if it is not known.

  /// As in "1.2 TFLOP/s (35% of peak)"; empty until `flops_per_sample` is known.
  std::string describe(double samples_per_s) const;

  /// Adds `tokens_per_s`, `flops_per_s` and `utilisation`, where they apply.
  void add_fields(JsonRecord& record, double samples_per_s) const;
};

/// As in "95.3 GFLOP/s".
std::string format_flops(double per_second);

}  // namespace ringfuse::launch
