#include <cstdlib>

#include <dlfcn.h>
#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/loadable.hpp>

namespace ringfuse {

namespace fs = std::filesystem;

fs::path module_path(std::string_view name) {
  const std::string file = fmt::format("ringfuse-{}.so", name);
  const char* folder = std::getenv("RINGFUSE_MODULE_PATH");
  if (folder != nullptr && *folder != '\0') return fs::path(folder) / file;
  std::error_code unknown;
  return fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() / "lib/ringfuse" / file;
}

const void* load_module_functions(std::string_view name, std::string_view library) {
  const fs::path path = module_path(name);
  std::error_code unknown;
  if (!fs::exists(path, unknown)) {
    throw InputError(
        fmt::format("this ringfuse was built without {0} (there is no {1}). Build it again where CMake finds {0}",
                    library, path.string()));
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (module == nullptr) {
    throw InputError(fmt::format("{0} cannot be loaded ({1}). Put the folder of {0} on LD_LIBRARY_PATH, on every node",
                                 library, dlerror()));
  }
  const auto* entry = static_cast<const ModuleEntry*>(dlsym(module, "ringfuse_module_entry"));
  if (entry == nullptr || std::string_view(entry->version) != RINGFUSE_VERSION) {
    throw InputError(fmt::format("{} is not from ringfuse {}. Install the command and its modules from one build",
                                 path.string(), RINGFUSE_VERSION));
  }
  return entry->functions;
}

}  // namespace ringfuse
