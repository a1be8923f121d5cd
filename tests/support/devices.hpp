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
  bool is_gpu = false;
};

inline void PrintTo(const TestDevice& device, std::ostream* out) { *out << device.name; }

/// What the conformance tests run on: each SIMD level of this processor, and the best one on several threads. With
/// RINGFUSE_TEST_DEVICE=cuda it is GPU 0 instead, real or emulated as RINGFUSE_MODULE_PATH has it.
std::vector<TestDevice> test_devices();

}  // namespace ringfuse::testing
