#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/launch/tools/study/study.hpp>

// Says why a run gave no measurement, from what it printed.

namespace ringfuse::launch {

/// A batch script prints this, and the status, after a run that wrote no measurement.
inline constexpr std::string_view run_status_line = "ringfuse scale: the run ended with status ";

struct RunFailure {
  std::string reason;
  bool is_bad_input = false;
  bool takes_no_steps = false;  ///< The command is unfit for a study, at any size.
};

RunFailure explain_failure(const Study& study, const std::string& output, int status);

/// The status in the log of a batch job, if its script came as far as to print one.
std::optional<int> find_run_status(const std::string& output);

/// ringfuse's error in a job's output, or else the lines most likely to explain the failure.
std::string find_failure_reason(const std::string& output);

}  // namespace ringfuse::launch
