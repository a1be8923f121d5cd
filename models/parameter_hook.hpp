#pragma once

#include <functional>

#include <ringfuse/core/parameter.hpp>

namespace ringfuse::models {

/// While one exists, it sees each parameter that this thread's modules create, as PyTorch's registration hooks do.
class ParameterHook {
 public:
  explicit ParameterHook(std::function<void(Parameter&)> function);
  ~ParameterHook();
  ParameterHook(const ParameterHook&) = delete;
  ParameterHook& operator=(const ParameterHook&) = delete;

  static void notify(Parameter& parameter);

 private:
  std::function<void(Parameter&)> function_;
  const ParameterHook* outer_;
};

}  // namespace ringfuse::models
