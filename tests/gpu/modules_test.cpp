#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/module_loader.hpp>

#include "support/errors.hpp"
#include "support/job.hpp"

// Tests the real modules with NVIDIA's real libraries, as far as that is possible without a GPU.

namespace ringfuse::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(RealModules, CommunicationLoadsWithoutTheComputeLibraries) {
  const auto mapped = [] { return read_file("/proc/self/maps"); };
  EXPECT_THAT(mapped(), Not(HasSubstr("libnccl")));
  load_module<cuda::RuntimeModule>();
  EXPECT_THAT(load_module<comm::NcclModule>().description(), ::testing::StartsWith("NCCL 2."));
  EXPECT_THAT(mapped(), Not(::testing::AnyOf(HasSubstr("libcublas"), HasSubstr("libcudnn"))));
  load_module<cuda::GemmModule>();
  load_module<cuda::ConvolutionModule>();
  EXPECT_THAT(mapped(), Says("libnccl", "libcublasLt", "libcudnn"));
}

TEST(RealModules, SayWhyThereIsNoGpu) {
  const Scratch scratch;
  const Ended ended = run(
      words("env CUDA_VISIBLE_DEVICES=") + bare(words("train --model mlp --data synthetic --device cuda")), scratch);
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.errors, ::testing::AnyOf(HasSubstr("no NVIDIA driver"), HasSubstr("CUDA sees no GPU")));
}

TEST(RealModules, OneThatIsDamagedIsNamed) {
  const Scratch scratch;
  write_file(scratch / "modules/ringfuse-cuda.so", "not a library");
  const Words command = bare(words("train --model mlp --data synthetic --device cuda"));
  const Ended ended = run(words("env RINGFUSE_MODULE_PATH=modules") + command, scratch);
  EXPECT_THAT(ended.messages(), ::testing::ElementsAre(Says("cannot be loaded", "modules/ringfuse-cuda.so")));
}

}  // namespace
}  // namespace ringfuse::testing
