#pragma once

#include <ringfuse/comm/ringfuse.h>

// Turns exceptions into status codes, since none may reach a C caller.

namespace ringfuse::comm::c {

/// Call this in a catch block. It stores the message for `ringfuse_error`.
ringfuse_status status_of_current_exception() noexcept;

template <class Work>
ringfuse_status catch_errors(const Work& work) noexcept {
  try {
    work();
    return RINGFUSE_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

}  // namespace ringfuse::comm::c
