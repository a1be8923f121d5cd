#include <utility>

#include <ringfuse/models/parameter_hook.hpp>

namespace ringfuse::models {
namespace {

thread_local const ParameterHook* innermost_hook = nullptr;

}  // namespace

ParameterHook::ParameterHook(std::function<void(Parameter&)> function)
    : function_(std::move(function)), outer_(std::exchange(innermost_hook, this)) {}

ParameterHook::~ParameterHook() { innermost_hook = outer_; }

void ParameterHook::notify(Parameter& parameter) {
  for (const ParameterHook* hook = innermost_hook; hook != nullptr; hook = hook->outer_) hook->function_(parameter);
}

}  // namespace ringfuse::models
