#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/tools/run/discovery.hpp>
#include <ringfuse/launch/tools/run/failure_log.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>

namespace ringfuse::launch::supervisor {
namespace {

constexpr double discovery_period = 2;
constexpr double discovery_timeout = 60;

}  // namespace

Discovery::Run::Run(const std::string& script)
    : shell({"/bin/sh", "-c", script}, {.output = &output.file(), .errors = &errors.file(), .is_shielded = true}) {}

Hosts Discovery::read(Run& run) const {
  if (!run.shell.poll()) {
    for (const pid_t process : descendants_of(run.shell.id())) kill(process, SIGKILL);
    run.shell.send(SIGKILL);
    throw InputError(fmt::format("it has not ended after {:g} s", discovery_timeout));
  }
  if (run.shell.wait() != 0)
    throw InputError(fmt::format("it ended with status {}: {:.300}", run.shell.wait(), run.errors.text()));
  return parse_discovered_hosts(run.output.text(), request_.default_slots);
}

std::optional<Hosts> Discovery::poll() {
  if (!run_ && (!since_start_ || since_start_->seconds() >= discovery_period)) {
    run_ = std::make_unique<Run>(request_.discovery_script);
    since_start_.emplace();
  }
  if (!run_ || (!run_->shell.poll() && since_start_ && since_start_->seconds() < discovery_timeout))
    return std::nullopt;
  const std::unique_ptr<Run> ended = std::move(run_);
  try {
    Hosts hosts = read(*ended);
    has_succeeded_ = true;
    has_warned_ = false;
    return hosts;
  } catch (const InputError& error) {
    const std::string message = fmt::format("--host-discovery-script has failed: {}", error.what());
    if (!has_succeeded_) throw InputError(message + ". It must be executable, and print a host on each line");
    if (!std::exchange(has_warned_, true)) say(message + ". The hosts stay as they are");
    return std::nullopt;
  }
}

void Discovery::cancel() {
  run_.reset();
  since_start_.reset();
}

}  // namespace ringfuse::launch::supervisor
