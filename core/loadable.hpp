#pragma once

#include <filesystem>
#include <string_view>

// Code that links to a GPU vendor's library lives in a module of its own, which is loaded on first use. So one build
// runs on nodes with and without them, and a process pays only for the libraries that it needs. A module exports a
// struct of functions that has the module's `name`, and stays loaded for good.

namespace ringfuse {

struct ModuleEntry {
  const char* version;
  const void* functions;
};

/// In RINGFUSE_MODULE_PATH if that is set, else in the lib/ringfuse of the prefix that this code was loaded from.
std::filesystem::path module_path(std::string_view name);

const void* load_module_functions(std::string_view name, std::string_view library);

/// Throws an InputError that says why it cannot.
template <class Module>
const Module& load_module() {
  return *static_cast<const Module*>(load_module_functions(Module::name, Module::library));
}

}  // namespace ringfuse

#define RINGFUSE_EXPORT_MODULE(functions)                                                       \
  extern "C" [[gnu::visibility("default")]] const ringfuse::ModuleEntry ringfuse_module_entry { \
    RINGFUSE_VERSION, &(functions)                                                              \
  }
