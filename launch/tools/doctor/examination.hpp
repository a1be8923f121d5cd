#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/config/tool_config.hpp>
#include <ringfuse/launch/tools/doctor/comparison.hpp>
#include <ringfuse/launch/tools/doctor/probes.hpp>

namespace ringfuse::launch {

struct RankFacts {
  std::string host;
  std::vector<int> cores;
  std::string device;     ///< With the version of its library.
  std::string libraries;  ///< The others.
  double flops_per_s = 0;
  std::string unchecked{};  ///< See GpuComparison::left_out.
};

/// All that the doctor has found out. Links are between ranks.
struct Examination {
  std::vector<RankFacts> ranks;
  std::string transport;
  AllReduceProbe all_reduce;
  std::vector<Link> between_hosts;
  std::vector<std::vector<Link>> within_hosts;
  GpuComparison compared{};  ///< Nothing on CPUs.
};

struct Finding {
  std::string kind;  ///< "link", "compute" or "libraries".
  std::string host;  ///< Empty if it is about all.
  std::string message;
};

std::vector<Finding> diagnose(const Examination& examination, const DoctorConfig& options);

std::string format_examination(const Examination& examination, const std::vector<Finding>& findings);
std::string examination_as_json(const Examination& examination, const std::vector<Finding>& findings);

/// As in "9.41 Gbit/s".
std::string format_bandwidth(double bytes_per_s);

}  // namespace ringfuse::launch
