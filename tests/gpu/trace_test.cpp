#include <algorithm>
#include <span>
#include <sstream>

#include "gpu/gpu_job.hpp"
#include "support/errors.hpp"

// Tests a step's calls to CUDA and its libraries, counted in the emulator's trace of rank 0.

namespace ringfuse::testing {
namespace {

struct Call {
  std::string name;
  std::string subject;
  std::string ranges;
  std::string cost;

  bool launches() const { return name == "kernel" || name == "cublasLtMatmul" || name == "cudnnConvolution"; }
};

using Calls = std::vector<Call>;

class Trace : public GpuJob {
 protected:
  Calls trace_of(const std::string& flags, const std::string& variables = "") const {
    fs::remove_all(scratch / "out");
    const Words command = mpirun_each({job(flags), job(flags)}, {{"RINGFUSE_EMULATOR_TRACE=trace"}, {}});
    const Ended ended = run(Words{"env"} + emulated() + words(variables) + command, scratch);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    Calls calls;
    std::istringstream trace(read_file(scratch / "trace"));
    for (Call call; std::getline(trace, call.name, '\t') && std::getline(trace, call.subject, '\t') &&
                    std::getline(trace, call.ranges, '\t') && std::getline(trace, call.cost);) {
      calls.push_back(call);
    }
    return calls;
  }

  /// The calls of all threads during each step after the first epoch, by when the run has met every shape.
  std::vector<Calls> steady_steps(const std::string& flags, const std::string& variables = "") const {
    std::vector<Calls> steps;
    bool inside = false;
    for (const Call& call : trace_of("--steps 9 --eval-every 0 " + flags, variables)) {
      if (call.subject == "step") inside = call.name == "begin";
      if (call.subject == "step" && inside) steps.emplace_back();
      if (inside) steps.back().push_back(call);
    }
    EXPECT_EQ(steps.size(), 9);
    return {steps.begin() + std::min<std::ptrdiff_t>(3, std::ssize(steps)), steps.end()};
  }
};

std::ptrdiff_t count(const Calls& calls, const std::string& name, const std::string& ranges = "") {
  return std::ranges::count_if(calls,
                               [&](const Call& call) { return call.name == name && call.ranges.ends_with(ranges); });
}

TEST_F(Trace, ASteadyStepNeitherAllocatesNorBlocks) {
  for (const char* flags :
       {"--model cnn", "--model mlp --accumulate 2", "--transport mpi", "--model resnet20 --width 8 --global-batch 11",
        "--model gpt-tiny --depth 1 --seq-len 8 --dropout 0.1 --data synthetic"}) {
    for (const Calls& step : steady_steps(flags)) {
      // cudaDeviceSynchronize is not listed: the emulator lacks it, so a module that called it would not link.
      for (const char* name : {"cudaMalloc", "cudaHostAlloc", "cudaFree", "cudaFreeHost", "cudaStreamSynchronize",
                               "blocking cudaMemcpyAsync", "cudaEventCreate", "cudaStreamCreate", "cudnnPlan"}) {
        EXPECT_EQ(count(step, name), 0) << name << " under " << flags;
      }
      EXPECT_GT(count(step, "cublasLtMatmul"), 0);
    }
  }
}

TEST_F(Trace, TheHostWaitsOnlyForTheStepBefore) {
  for (const Calls& step : steady_steps("")) {
    Words awaited;
    Words recorded;
    for (const Call& call : step) {
      if (!call.ranges.starts_with("/step")) continue;
      if (call.name == "cudaEventSynchronize") awaited.push_back(call.subject);
      if (call.name == "cudaEventRecord") recorded.push_back(call.subject);
    }
    EXPECT_THAT(awaited, ::testing::ElementsAre(::testing::Not(::testing::AnyOfArray(recorded))));
  }
}

TEST_F(Trace, ABucketIsOnePackOneAllReduceAndOneUnpackOnAStreamOfHighPriority) {
  // Unfused, the cnn has eight buckets. The step's loss follows them, in fp32 and so without packing.
  for (const Calls& step : steady_steps("--fusion-mib 0")) {
    EXPECT_EQ(count(step, "kernel", "/pack and reduce"), 8);
    EXPECT_EQ(count(step, "ncclAllReduce"), 9);
    EXPECT_EQ(count(step, "kernel", "/unpack"), 9);
    EXPECT_EQ(count(step, "kernel", "/step/optimizer"), 3);  // Norm, step decision and update, for all tensors.
    for (const Call& call : step) EXPECT_TRUE(call.name != "ncclAllReduce" || call.subject.starts_with("high"));
  }
}

/// The index of the first call that matches, or the number of calls.
std::ptrdiff_t index_of(const Calls& calls, const std::function<bool(const Call&)>& matches) {
  return std::ranges::find_if(calls, matches) - calls.begin();
}

TEST_F(Trace, TheFirstAllReduceIsQueuedBeforeBackwardEnds) {
  int queued_in_time = 0;
  for (const Calls& step : steady_steps("--model mlp", "RINGFUSE_EMULATOR_GEMM_MS=20")) {
    const std::ptrdiff_t all_reduce = index_of(step, [](const Call& call) { return call.name == "ncclAllReduce"; });
    const std::ptrdiff_t end =
        index_of(step, [](const Call& call) { return call.name == "end" && call.subject == "backward"; });
    if (all_reduce < end) ++queued_in_time;

    // However the two threads ran, the all-reduce waits only for an event from the middle of backward.
    Words awaited;
    for (const Call& call : std::span(step).first(all_reduce)) {
      if (call.name == "cudaStreamWaitEvent" && call.ranges == "/wait for gradients") awaited.push_back(call.subject);
    }
    ASSERT_EQ(awaited.size(), 1);
    const std::ptrdiff_t record =
        index_of(step, [&](const Call& call) { return call.name == "cudaEventRecord" && call.subject == awaited[0]; });
    ASSERT_LT(record, end);
    EXPECT_TRUE(std::any_of(step.begin() + record, step.begin() + end,
                            [](const Call& call) { return call.launches() && call.ranges == "/step/backward"; }));
  }
  EXPECT_GT(queued_in_time, 0);
}

TEST_F(Trace, LargeBucketsTakeTheRingUnlessTheUserOrTheSiteSaysOtherwise) {
  // Returns the algorithms of a bucket of 2 MiB and one of 130 KiB. The last all-reduce is the loss's.
  const auto algorithms_under = [&](const std::string& flags, const std::string& variables) {
    Words algorithms;
    for (const Call& call : trace_of("--model mlp --fusion-mib 64 --steps 1 " + flags, variables)) {
      if (call.name == "ncclAllReduce") algorithms.push_back(words(call.cost).at(1));
    }
    return Words(algorithms.end() - 3, algorithms.end() - 1);
  };
  EXPECT_EQ(algorithms_under("", ""), words("NCCL_ALGO=Ring NCCL_ALGO="));
  EXPECT_EQ(algorithms_under("--nccl-algorithm auto", ""), words("NCCL_ALGO= NCCL_ALGO="));
  EXPECT_EQ(algorithms_under("", "NCCL_TUNER_PLUGIN=" RINGFUSE_EMULATED_MODULES "/libtuner.so"),
            words("NCCL_ALGO= NCCL_ALGO="));
  EXPECT_EQ(algorithms_under("", "NCCL_COLLNET_ENABLE=1"), words("NCCL_ALGO= NCCL_ALGO="));
  EXPECT_EQ(algorithms_under("", "NCCL_ALGO=Tree"), words("NCCL_ALGO=Tree NCCL_ALGO=Tree"));
  write_file(scratch / "nccl.conf", "NCCL_ALGO=NVLS\n");
  EXPECT_EQ(algorithms_under("", "NCCL_CONF_FILE=nccl.conf"), words("NCCL_ALGO=NVLS NCCL_ALGO=NVLS"));
}

}  // namespace
}  // namespace ringfuse::testing
