#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "support/job.hpp"

namespace ringfuse::testing {

/// Variables that put a command on the emulator, which is described in tests/emulator/machine.hpp.
inline Words emulated() {
  return {"RINGFUSE_MODULE_PATH=" RINGFUSE_EMULATED_MODULES,
          "NVTX_INJECTION64_PATH=" RINGFUSE_EMULATED_MODULES "/libemulator.so"};
}

/// A folder with a small data set, and a command that trains on it.
class GpuJob : public ::testing::Test {
 protected:
  GpuJob() {
    write_idx_part(scratch / "data", "train", 22, 1);
    write_idx_part(scratch / "data", "t10k", 13, 2);
  }

  /// Ten samples in a step: the ranks' shares are uneven, and in an epoch's last step some are empty.
  static Words job(const std::string& flags) {
    return words("train --model cnn --data data --global-batch 10 --steps 7 --lr 0.01 --loss-scale 256 --out out " +
                 flags);
  }

  Ended run_emulated(int ranks, const std::string& flags, const std::string& variables = "") const {
    return run(Words{"env"} + emulated() + words(variables) + mpirun(ranks, job(flags)), scratch);
  }

  /// Copies all modules but this one to a folder, and returns the variable that selects the folder.
  std::string without(const std::string& module) const {
    fs::copy(RINGFUSE_EMULATED_MODULES, scratch / "modules");
    fs::remove(scratch / "modules" / ("ringfuse-" + module + ".so"));
    return "RINGFUSE_MODULE_PATH=modules";
  }

  /// A command for the emulator with this schedule, or for real GPUs if RINGFUSE_TEST_GPUS gives their number.
  static Words on_gpus(int ranks, const Words& arguments, const std::string& schedule,
                       const std::string& program = "ringfuse") {
    const char* gpus = std::getenv("RINGFUSE_TEST_GPUS");
    if (gpus == nullptr)
      return Words{"env", "RINGFUSE_EMULATOR_SCHEDULE=" + schedule} + emulated() + mpirun(ranks, arguments, program);
    if (std::stoi(gpus) >= ranks) return mpirun(ranks, arguments, program);

    // NCCL accepts ranks on one GPU if it takes them for different hosts.
    std::vector<Words> variables(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      variables[rank] = words("NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo NCCL_HOSTID=host" + std::to_string(rank));
    }
    return mpirun_each(std::vector(ranks, arguments), variables, program);
  }

  Scratch scratch;
};

}  // namespace ringfuse::testing
