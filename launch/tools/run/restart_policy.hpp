#pragma once

#include <optional>
#include <string>

#include <ringfuse/launch/tools/run/failure.hpp>

namespace ringfuse::launch::supervisor {

/// Decides whether a failed start is followed by another.
class RestartPolicy {
 public:
  struct Circumstances {
    bool may_retry = true;       ///< False after a divergence.
    bool has_saved = false;      ///< The start has saved a checkpoint of a later step than any before.
    bool changes_hosts = false;  ///< The next start would run on other hosts.
    bool has_shrunk = false;     ///< The start had fewer ranks than the first, and than any that has saved.
  };

  struct End {
    int status = 1;
    std::string reason;     ///< Empty if the command has said all that there is to say.
    bool is_final = false;  ///< Another allocation would not help either.
  };

  RestartPolicy(int max_restarts, int max_failures) : max_restarts_(max_restarts), max_failures_(max_failures) {}

  /// Returns nothing for a restart.
  std::optional<End> after(const Failure& failure, const Circumstances& circumstances);

 private:
  int max_restarts_;
  int max_failures_;
  int restarts_ = 0;
  int failures_in_a_row_ = 0;
};

}  // namespace ringfuse::launch::supervisor
