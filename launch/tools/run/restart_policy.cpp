#include <fmt/format.h>

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/run/restart_policy.hpp>

namespace ringfuse::launch::supervisor {

std::optional<RestartPolicy::End> RestartPolicy::after(const Failure& failure, const Circumstances& circumstances) {
  const bool is_error = failure.kind == Failure::Kind::error;
  if (is_error && !circumstances.may_retry) return End{failure.status, "a restart would end in the same way", true};
  if (circumstances.has_saved) failures_in_a_row_ = 0;
  if (failure.kind != Failure::Kind::host_lost) ++failures_in_a_row_;

  const bool is_refusal = is_error && (failure.status == status_bad_input || failure.status == status_findings);
  const bool would_repeat = is_error && !circumstances.has_saved && !circumstances.changes_hosts;
  const bool fails_too_often = failures_in_a_row_ > max_failures_;
  // With fewer ranks each needs more memory.
  if (circumstances.has_shrunk && !circumstances.has_saved && (is_refusal || would_repeat || fails_too_often))
    return End{status_stopped, "it has saved nothing on fewer ranks. Run the command again on the full number"};
  if (is_refusal) return End{failure.status, "", true};
  if (max_restarts_ == 0) return End{failure.status, ""};
  if (would_repeat) return End{failure.status, "an error is tried again only after a new checkpoint"};
  if (fails_too_often) {
    return End{status_failure,
               fmt::format("that is failure {} in a row with no checkpoint between them, and --max-failures is {}",
                           failures_in_a_row_, max_failures_)};
  }
  if (restarts_++ == max_restarts_) return End{status_failure, fmt::format("--max-restarts is {}", max_restarts_)};
  return std::nullopt;
}

}  // namespace ringfuse::launch::supervisor
