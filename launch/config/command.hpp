#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ringfuse::launch {

/// The commands that have tables of flags. All but `estimate` run under MPI. `run`, `scale` and `report` run as one
/// process, and parse their own flags.
enum class Command : std::uint8_t {
  train,
  eval,
  predict,
  generate,
  tokenize,
  bench_exchange,
  bench_collectives,
  bench_input,
  doctor,
  bench_train,
  estimate
};
inline constexpr std::array all_commands{
    Command::train,    Command::eval,           Command::predict,           Command::generate,
    Command::tokenize, Command::bench_exchange, Command::bench_collectives, Command::bench_input,
    Command::doctor,   Command::bench_train,    Command::estimate};

constexpr std::string_view name_of(Command command) {
  constexpr std::array names{"train",    "eval",           "predict",           "generate",
                             "tokenize", "bench exchange", "bench collectives", "bench input",
                             "doctor",   "bench train",    "estimate"};
  return names[static_cast<std::size_t>(command)];
}

/// Whether the command opens --data as samples for a model.
constexpr bool reads_data(Command command) {
  return command == Command::train || command == Command::eval || command == Command::predict ||
         command == Command::bench_input || command == Command::bench_train || command == Command::estimate;
}

enum ExitStatus : std::uint8_t {
  status_done = 0,
  status_failure = 1,
  status_bad_input = 2,
  status_findings = 3,  ///< The doctor has found something.
  status_stopped = 75   ///< EX_TEMPFAIL: a checkpoint is saved, and the same command resumes.
};

}  // namespace ringfuse::launch
