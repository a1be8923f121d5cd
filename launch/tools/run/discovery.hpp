#pragma once

#include <memory>
#include <optional>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/run/flags.hpp>

namespace ringfuse::launch::supervisor {

/// Runs the host discovery script again and again, in the background.
class Discovery {
 public:
  /// The request outlives it.
  explicit Discovery(const Request& request) : request_(request) {}

  /// The hosts, each time that the script has printed them. Throws InputError if its first run fails. After that a
  /// failure is only reported, so that the job goes on with the hosts that it has.
  std::optional<Hosts> poll();

  /// Forgets a run that is under way, whose processes are about to be killed. The next poll starts another.
  void cancel();

 private:
  struct Run {
    explicit Run(const std::string& script);

    OutputBuffer output;
    OutputBuffer errors;
    Child shell;
  };

  Hosts read(Run& run) const;

  const Request& request_;
  std::unique_ptr<Run> run_;
  std::optional<Stopwatch> since_start_;
  bool has_succeeded_ = false;
  bool has_warned_ = false;
};

}  // namespace ringfuse::launch::supervisor
