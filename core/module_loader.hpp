#pragma once

#include <filesystem>
#include <string_view>

// Code that links to a GPU vendor's library lives in a module: a shared library that is loaded with dlopen on first
// use. So one build runs on nodes with and without GPUs, and a process loads only the libraries that it needs. A module
// exports a struct of functions that also has the module's `name`. It is never unloaded.

namespace ringfuse {

struct ModuleEntry {
  const char* version;
  const void* functions;
};

/// A module's file: in RINGFUSE_MODULE_PATH if that is set, else in lib/ringfuse of the prefix that this code was
/// loaded from.
std::filesystem::path module_path(std::string_view name);

const void* load_module_functions(std::string_view name, std::string_view library);

/// Loads the module, or throws an InputError that says why it cannot.
template <class Module>
const Module& load_module() {
  return *static_cast<const Module*>(load_module_functions(Module::name, Module::library));
}

}  // namespace ringfuse

#define RINGFUSE_EXPORT_MODULE(functions)                                                       \
  extern "C" [[gnu::visibility("default")]] const ringfuse::ModuleEntry ringfuse_module_entry { \
    RINGFUSE_VERSION, &(functions)                                                              \
  }
