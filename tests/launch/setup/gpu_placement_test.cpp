#include <ringfuse/core/cuda/peaks.hpp>
#include <ringfuse/launch/setup/gpu_placement.hpp>

#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

TEST(GpuPlacement, GoesByLocalRankUnlessOneGpuIsShown) {
  EXPECT_EQ(launch::gpu_for(5, 8), 5);
  EXPECT_EQ(launch::gpu_for(5, 1), 0);
  EXPECT_EQ(launch::gpu_for(5, 4), 1);
}

TEST(GpuPlacement, FindsTheFirstRanksThatShare) {
  EXPECT_EQ(launch::first_sharers(std::vector<std::string>{"a", "b", "c"}), std::nullopt);
  EXPECT_EQ(launch::first_sharers(std::vector<std::string>{"a", "b", "c", "b", "a"}), std::pair(1, 3));
}

TEST(GpuPlacement, SeesAGpuThatHasNoDriver) {
  const Scratch root;
  const auto plug_in = [&](const std::string& slot, const std::string& vendor, const std::string& kind) {
    write_file(root / "sys/bus/pci/devices" / slot / "vendor", vendor + "\n");
    write_file(root / "sys/bus/pci/devices" / slot / "class", kind + "\n");
  };
  EXPECT_FALSE(launch::has_nvidia_hardware(root.path()));
  plug_in("0000:01:00.0", "0x1a03", "0x030000");  // A server's console.
  plug_in("0000:02:00.0", "0x10de", "0x060400");  // A bridge of NVIDIA's.
  EXPECT_FALSE(launch::has_nvidia_hardware(root.path()));
  plug_in("0000:03:00.0", "0x10de", "0x030200");
  EXPECT_TRUE(launch::has_nvidia_hardware(root.path()));
}

TEST(GpuPeaks, AreKnownForWholeGpusByTheirExactKind) {
  EXPECT_EQ(cuda::peak_flops_of("NVIDIA H100 80GB HBM3", DType::bf16, false), 989e12);
  EXPECT_EQ(cuda::peak_flops_of("NVIDIA A100-SXM4-40GB", DType::fp32, true), 156e12);
  EXPECT_EQ(cuda::peak_flops_of("NVIDIA A100 80GB PCIe", DType::fp32, false), 19.5e12);
  for (const char* other : {"NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA H200 NVL", "NVIDIA RTX A1000", "NVIDIA A10"}) {
    EXPECT_EQ(cuda::peak_flops_of(other, DType::fp16, false), 0) << other;
  }
}

}  // namespace
}  // namespace ringfuse::testing
