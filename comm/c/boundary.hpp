#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include <ringfuse/comm/ringfuse.h>
#include <ringfuse/core/error.hpp>

// What every function of the C interface does at its edge.

namespace ringfuse::comm::c {

/// Call it in a handler. Keeps the message for `ringfuse_error`.
ringfuse_status status_of_current_exception() noexcept;

template <class Work>
ringfuse_status guarded(const Work& work) noexcept {
  try {
    work();
    return RINGFUSE_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

template <class Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) throw InputError(std::string("the argument '") + name + "' is null");
  return *pointer;
}

/// A caller's struct, which may be older or newer than this library. Fields that it lacks are zero.
template <class Struct>
Struct with_defaults(const Struct* given) {
  Struct whole{};
  if (given == nullptr) return whole;
  if (given->size < sizeof given->size) throw InputError("a struct's field 'size' is not set. Set it to its sizeof");
  std::memcpy(&whole, given, std::min(given->size, sizeof whole));
  return whole;
}

}  // namespace ringfuse::comm::c
