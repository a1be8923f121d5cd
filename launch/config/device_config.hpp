#pragma once

#include <cstdint>
#include <optional>

namespace ringfuse::launch {

enum class DeviceKind : std::uint8_t { automatic, cpu, cuda };

/// What each rank computes on.
struct DeviceConfig {
  DeviceKind kind = DeviceKind::automatic;
  bool share_gpus = false;
  std::optional<std::int64_t> threads;
  std::optional<double> peak_teraflops;
};

}  // namespace ringfuse::launch
