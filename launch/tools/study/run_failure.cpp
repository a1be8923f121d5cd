#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/study/run_failure.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view own_error = "ringfuse: error: ";
constexpr int status_timed_out = 124;  // Those of timeout and env.
constexpr int status_not_executable = 126;
constexpr int status_not_found = 127;

/// The exception that ends the first Python traceback, or nothing. PyTorch puts "[rank0]: " before each line.
std::string find_python_exception(const std::string& output) {
  std::istringstream lines(output.substr(std::min(output.find("Traceback (most recent call last)"), output.size())));
  std::string exception;
  bool is_chained = true;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("[rank")) line.erase(0, line.find("]: ") + 3);
    is_chained =
        is_chained || line.starts_with("During handling of the above") || line.starts_with("The above exception");
    const std::string_view name = std::string_view(line).substr(0, line.find(':'));
    const bool is_exception = name.ends_with("Error") || name.ends_with("Exception");
    if (is_exception && name.find(' ') == std::string_view::npos && std::exchange(is_chained, false))
      exception = line.substr(0, 600);
  }
  return exception;
}

std::string explain_missing_steps(bool has_engine) {
  return has_engine ? "A step is a call of an optimizer's step, or of a Trainer's"
                    : "It did not start ringfuse. A script calls hvd.init() of ringfuse.torch, or "
                      "init_process_group(\"ringfuse\"), at every size; a program runs train, or has a Trainer";
}

}  // namespace

RunFailure explain_failure(const Study& study, const std::string& output, int status) {
  const auto has = [&](std::string_view text) { return output.find(text) != std::string::npos; };
  const bool has_engine = has(comm::engine_started_line);
  const bool has_stepped = has(comm::first_step_line);
  if (status == status_timed_out && (has_stepped || study.command.empty()))
    return {"timed out before its last step. Raise --timeout, or lower --drop-steps, --steps or --seconds"};
  if (status == status_timed_out) {
    return {
        fmt::format("the command took no training step before --timeout. {}. If it is slow to start, raise --timeout",
                    explain_missing_steps(has_engine)),
        /*is_bad_input=*/true, /*takes_no_steps=*/true};
  }
  if (status == 0 && !study.command.empty() && !has_stepped) {
    return {"the command ended without a training step. " + explain_missing_steps(has_engine), /*is_bad_input=*/true,
            /*takes_no_steps=*/true};
  }
  const std::string reason = find_failure_reason(output);
  if (status == 0 && has(own_error)) return {reason, /*is_bad_input=*/true};
  const bool cannot_start = !study.command.empty() && (status == status_not_executable || status == status_not_found);
  return {
      fmt::format("{} (status {})", reason.empty() ? "the run wrote no result and printed no error" : reason, status),
      status == status_bad_input || cannot_start, cannot_start};
}

std::optional<int> find_run_status(const std::string& output) {
  const std::size_t place = output.rfind(run_status_line);
  if (place == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(output.c_str() + place + run_status_line.size(), nullptr, 10));
}

std::string find_failure_reason(const std::string& output) {
  std::vector<std::string> errors;
  std::vector<std::string> others;
  bool is_in_banner = false;  // The launcher's messages follow the program's last words.
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    is_in_banner = is_in_banner || line.starts_with(std::string(70, '-'));
    if (const std::size_t start = line.find(own_error); start != std::string::npos)
      return line.substr(start + own_error.size(), 600);
    if (line.find_first_not_of("-* \r") == std::string::npos || line.starts_with("ringfuse: warning") ||
        line.starts_with("ringfuse scale: "))
      continue;
    const bool is_error = line.find("error: ") != std::string::npos || line.starts_with("env: ") ||
                          line.find("exited on signal") != std::string::npos;
    std::vector<std::string>& kind = is_error ? errors : others;
    const std::string text(io::trimmed(line).substr(0, 200));
    if (std::ranges::count(kind, text) > 0) continue;
    if (!is_error && !is_in_banner && kind.size() == 3) kind.erase(kind.begin());
    if (kind.size() < 3) kind.push_back(text);
  }
  const std::string exception = find_python_exception(output);
  return !exception.empty() ? exception : fmt::format("{}", fmt::join(errors.empty() ? others : errors, " "));
}

}  // namespace ringfuse::launch
