#include <cstdlib>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/module_loader.hpp>

#include "support/devices.hpp"

namespace ringfuse::testing {

std::vector<TestDevice> test_devices() {
  const char* wanted = std::getenv("RINGFUSE_TEST_DEVICE");
  if (wanted != nullptr && std::string_view(wanted) == "cuda") {
    return {{"cuda", [] { return load_module<cuda::RuntimeModule>().open(0); }, /*is_gpu=*/true}};
  }
  std::vector<TestDevice> devices;
  for (const cpu::Simd simd : {cpu::Simd::portable, cpu::Simd::avx2, cpu::Simd::avx512}) {
    devices.push_back({.name = std::string(name_of(simd)),
                       .make = [simd] { return cpu::make_device({.simd = simd}); },
                       .skip_reason = skip_reason_for(simd)});
  }
  devices.push_back({"threads", [] { return cpu::make_device({.threads = 3}); }});
  return devices;
}

std::string skip_reason_for(cpu::Simd simd) {
  return simd <= cpu::best_simd() ? "" : "the processor lacks " + std::string(name_of(simd));
}

}  // namespace ringfuse::testing
