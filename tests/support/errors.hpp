#pragma once

#include <gmock/gmock.h>

#include <ringfuse/core/error.hpp>

namespace ringfuse::testing {

/// Matches text that contains all of these fragments.
template <class... Parts>
auto Says(const Parts&... parts) {
  return ::testing::AllOf(::testing::HasSubstr(parts)...);
}

/// The message of the `Kind` that `action` throws; "no error" if it returns.
template <class Kind = Error, class Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace ringfuse::testing
