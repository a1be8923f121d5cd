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

  Scratch scratch;
};

}  // namespace ringfuse::testing
