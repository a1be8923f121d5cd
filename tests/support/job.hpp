#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/files.hpp"

// Runs the built command, as a user would.

namespace ringfuse::testing {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Splits at spaces.
Words words(const std::string& text);

/// `ringfuse ARGUMENTS`, bare and under mpirun.
Words bare(const Words& arguments);
Words mpirun(int ranks, const Words& arguments);

/// A job of one rank for each list of arguments, and optionally with variables of its own.
Words mpirun_each(const std::vector<Words>& arguments, const std::vector<Words>& variables = {});

struct Ended {
  int status = 0;
  std::string output;
  std::string errors;

  /// The lines that ringfuse itself printed as errors.
  Words messages() const;
};

enum class Output : std::uint8_t { file, terminal };

/// Runs a command in `folder`, with its traffic on loopback and shared memory. Throws if it takes over four minutes.
Ended run(const Words& command, const Scratch& folder, Output output = Output::file);

Words lines_of(const std::string& text);

}  // namespace ringfuse::testing
