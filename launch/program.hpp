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

// Gives your program the whole `ringfuse` command, with your own models, data and flags. Later releases add members
// to these structs only at the end.

namespace ringfuse {

/// A model that --model can select.
struct OwnModel {
  std::string name;  ///< For --model: letters, digits, '.', '_' and '-'.
  models::Builder build;
  models::Recipe recipe{};  ///< Its default hyperparameters, which flags override.
  std::string summary{};    ///< A line for --help.

  /// The default is cross-entropy for class labels, and the mean squared error for regression targets.
  models::Loss loss{};

  /// The sample shape and classes of `--data synthetic`. Each member of `usual.size` above 0 gives the model that flag,
  /// such as --width, and is the flag's default.
  models::Blueprint usual{};

  /// The layers that --new-classifier reinitialises. The first one's weight is [classes, inputs].
  std::vector<std::string> classifier{};
};

/// Your data set's splits.
struct OwnData {
  OwnSamples training;
  std::optional<OwnSamples> held_out{};  ///< The validation split.
};

/// A flag that sets one of your variables, whose initial value is the default. A bool must start as false. A string is
/// parsed like a path: it cannot be empty, and ~/ is the home folder. The value is one of the run's settings: all ranks
/// must have the same, and a run resumes only with the same.
struct OwnFlag {
  std::string name;  ///< Without the dashes.
  std::variant<std::int64_t*, double*, std::string*, bool*> variable;
  std::string help{};
};

/// What your program adds to the command. Your models and flags override built-in ones of the same name, so a new
/// release cannot take a name from you. A few flags that scaling studies need, such as --model and --out, are reserved.
struct Program {
  std::vector<OwnModel> models{};  ///< The first is the default of --model.

  /// Called on every rank once the flags are set, with the value of --data, which may be empty. Throw an InputError for
  /// a user's mistake. Without this function, --data reads the built-in formats.
  std::function<OwnData(const std::string& data)> open_data{};

  std::vector<OwnFlag> flags{};
};

/// Call it with main's arguments, and return its exit status. It initialises and finalises MPI, so call it once.
int run(const Program& program, int argc, const char* const* argv);

}  // namespace ringfuse
