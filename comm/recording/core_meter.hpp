#pragma once

#include <vector>

#include <sched.h>

#include <ringfuse/comm/profile/core_wait.hpp>
#include <ringfuse/comm/profile/measurement.hpp>
#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/processor.hpp>

namespace ringfuse::comm {

/// Measures whether the ranks have their cores to themselves, from its construction on the training thread.
class CoreMeter {
 public:
  CoreMeter();

  const CoreWait& wait() const { return wait_; }

  /// Collective. Every rank's figures. `exchange_wait` is the part of this rank's wait that fell into communication.
  std::vector<CoreUse> read(World& world, double exchange_wait) const;

 private:
  /// In seconds, from any origin.
  struct Counters {
    double wall = 0;
    double waited = 0;
    double own = 0;     ///< The processor time of this process and its descendants.
    double busy = 0;    ///< That of all programs, on this process's processors.
    double stolen = 0;  ///< What a hypervisor took from those processors.
  };

  Counters now() const;

  CoreWait wait_;
  cpu_set_t processors_{};
  Counters start_;
};

/// Collective. Whether any rank has more threads than cores. Containers and simulated hosts on one machine share cores.
bool are_cores_oversubscribed(World& world, const Cores& own, int threads);

}  // namespace ringfuse::comm
