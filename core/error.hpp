#pragma once

#include <stdexcept>

namespace ringfuse {

/// The base of every exception that ringfuse throws. The message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user's options or files are at fault.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace ringfuse
