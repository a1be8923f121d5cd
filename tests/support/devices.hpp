#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include <ringfuse/core/device.hpp>

namespace ringfuse::testing {

struct TestDevice {
  std::string name;
  std::function<std::unique_ptr<Device>()> make;
};

inline void PrintTo(const TestDevice& device, std::ostream* out) { *out << device.name; }

/// Every way to compute that this machine has: each SIMD level, and the best one on several threads.
std::vector<TestDevice> test_devices();

}  // namespace ringfuse::testing
