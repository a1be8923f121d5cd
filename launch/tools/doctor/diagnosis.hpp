#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/config/tool_config.hpp>
#include <ringfuse/launch/tools/doctor/gpu_checks.hpp>
#include <ringfuse/launch/tools/doctor/probes.hpp>

// What the doctor measured, and the problems that follow from it.

namespace ringfuse::launch {

struct RankInfo {
  std::string host;
  std::vector<int> cores;
  std::string device;
  std::string libraries;  ///< The versions of MPI and of the device's libraries.
  double flops_per_s = 0;
  std::string skip_reason{};  ///< See GpuChecks.
};

/// All of the doctor's measurements. The endpoints of the links are ranks.
struct DoctorResults {
  std::vector<RankInfo> ranks;
  std::string transport;
  AllReduceProbe all_reduce;
  std::vector<Link> between_hosts;
  std::vector<std::vector<Link>> within_hosts;
  GpuChecks gpu_checks{};  ///< Empty on CPUs.
};

struct Finding {
  std::string kind;  ///< "link", "compute" or "libraries".
  std::string host;  ///< Empty if it concerns all hosts.
  std::string message;
};

/// Finds slow links, slow ranks and mismatched libraries.
std::vector<Finding> diagnose(const DoctorResults& results, const DoctorConfig& options);

}  // namespace ringfuse::launch
