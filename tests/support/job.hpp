#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/files.hpp"

// Runs the built command, as a user would.

namespace ringfuse::testing {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Splits at spaces.
Words words(const std::string& text);

/// The command for a program in the test program's folder: without a launcher, or under mpirun.
Words bare(const Words& arguments, const std::string& program = "ringfuse");
Words mpirun(int ranks, const Words& arguments, const std::string& program = "ringfuse");

/// The stall timeout, in seconds, of tests that wait for it to expire. Slow computation does not trip it, since the
/// watchdog allows a rank that uses the CPU ten times as long.
inline constexpr int short_stall_timeout = 6;

/// Arguments for a run into `out` that logs every step, and has the short stall timeout.
Words endless_training(const std::string& flags);

/// The mpirun command for a job whose ranks each have their own arguments, and optionally their own variables.
Words mpirun_each(const std::vector<Words>& arguments, const std::vector<Words>& variables = {},
                  const std::string& program = "ringfuse");

/// The exit status and output of a command.
struct Ended {
  int status = 0;
  std::string output;
  std::string errors;

  /// The lines that ringfuse itself printed as errors.
  Words messages() const;
};

enum class Output : std::uint8_t { file, terminal };

/// A command that runs in `folder`, with its traffic on loopback and shared memory. Its waits throw after ten minutes.
class Running {
 public:
  Running(const Words& command, const Scratch& folder, Output output = Output::file);
  Running(Running&& other) noexcept;

  /// Terminates the command if it is still running.
  ~Running();

  /// Waits until the file has `count` lines. Throws if the command ends first.
  void wait_for_lines(const fs::path& file, std::size_t count);
  Ended finish();

  /// The standard error so far, without the warning about more ranks than cores, which depends on the machine.
  std::string errors() const;

  /// The processes that mpirun has started on this host.
  std::vector<int> ranks() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Ended run(const Words& command, const Scratch& folder, Output output = Output::file);

/// Returns the processes that are MPI ranks, in rank order.
std::vector<int> ranks_among(const std::vector<int>& processes);

/// Waits up to a minute for the ranks among these processes to end.
bool have_ended(const std::vector<int>& processes);

Words lines_of(const std::string& text);

}  // namespace ringfuse::testing
