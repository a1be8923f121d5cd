#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/comm/collective.hpp>

namespace ringfuse::launch {

inline constexpr std::array<std::string_view, 4> exchange_workloads{"resnet50", "gpt2", "tiny", "latency"};

/// The flags of the `bench` commands alone.
struct BenchConfig {
  double seconds = 0;
  bool json = false;

  // bench exchange
  std::vector<std::string_view> workloads;
  std::string_view path = "plan";

  // bench collectives
  std::vector<comm::Collective> collectives;
  DType type = DType::fp32;
  std::int64_t min_bytes = 8;
  std::int64_t max_bytes = std::int64_t{32} << 20;
  std::int64_t factor = 4;

  // bench train
  std::int64_t warmup_steps = 10;
  std::optional<std::int64_t> steps;
  std::string out;  ///< A file.
};

/// The flags of `doctor` alone.
struct DoctorConfig {
  double slow_below = 0.6;
  double min_gigabits = 0;
  bool json = false;
};

}  // namespace ringfuse::launch
