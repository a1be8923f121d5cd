#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include <ringfuse/core/error.hpp>

// Validates the pointers and structs that C callers pass.

namespace ringfuse::comm::c {

template <class Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) throw InputError(std::string("the argument '") + name + "' is null");
  return *pointer;
}

/// Copies a caller's struct, which may come from an older or a newer header. Fields that it lacks are zero.
template <class Struct>
Struct with_defaults(const Struct* given) {
  Struct copy{};
  if (given == nullptr) return copy;
  if (given->size < sizeof given->size) throw InputError("a struct's field 'size' is not set. Set it to its sizeof");
  std::memcpy(&copy, given, std::min(given->size, sizeof copy));
  return copy;
}

}  // namespace ringfuse::comm::c
