#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::testing {

/// A device that the conformance tests run on.
struct TestDevice {
  std::string name;
  std::function<std::unique_ptr<Device>()> make;
  bool is_gpu = false;
  std::string skip_reason;  ///< Empty if this machine has the device.
};

inline void PrintTo(const TestDevice& device, std::ostream* out) { *out << device.name; }

/// The CPU at each SIMD level, and at this processor's best one on several threads. With RINGFUSE_TEST_DEVICE=cuda it
/// returns GPU 0 instead, which is real or emulated depending on RINGFUSE_MODULE_PATH.
std::vector<TestDevice> test_devices();

/// Why the tests of a SIMD level must be skipped. Empty if this processor has the level.
std::string skip_reason_for(cpu::Simd simd);

}  // namespace ringfuse::testing
