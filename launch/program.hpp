#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <ringfuse/core/data/own_samples.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/models/blueprint.hpp>

// The whole `ringfuse` command, for a program's own models and data. Later releases add members at the end only.

namespace ringfuse {

struct OwnModel {
  std::string name;  ///< For --model: letters, digits, '.', '_' and '-'.
  models::Builder build;
  models::Recipe recipe{};  ///< Its defaults for the flags.
  std::string summary{};    ///< For --help.

  /// By default cross-entropy for classes, and the mean squared error for targets.
  models::Loss loss{};

  /// The shape of `--data synthetic`. A size above 0 gives the model that flag, such as --width, and is its default.
  models::Blueprint usual{};

  /// The layers that --new-classifier starts afresh. The first one's weight is [classes, inputs].
  std::vector<std::string> classifier{};
};

struct OwnData {
  OwnSamples training;
  std::optional<OwnSamples> held_out{};
};

/// A flag that sets one of the program's variables, whose first value is the default. A bool starts as false, and text
/// is read as a path is: not empty, and with ~/ for the home folder. The value counts among the run's settings: ranks
/// must agree on it, and a run resumes only with the same.
struct OwnFlag {
  std::string name;  ///< Without the dashes.
  std::variant<std::int64_t*, double*, std::string*, bool*> variable;
  std::string help{};
};

/// A model or a flag hides a built-in one of the same name, so that no release can take a name away. Only a few flags
/// that studies need, such as --model and --out, are refused.
struct Program {
  std::vector<OwnModel> models{};  ///< The first is the default of --model.

  /// Called on every rank once the flags are set, with the text of --data, which may be empty. Throw an InputError for
  /// a user's mistake. Without this function, --data reads the built-in formats.
  std::function<OwnData(const std::string& data)> open_data{};

  std::vector<OwnFlag> flags{};
};

/// Takes main's arguments, and gives its exit status. It starts and ends MPI, so call it once.
int run(const Program& program, int argc, const char* const* argv);

}  // namespace ringfuse
