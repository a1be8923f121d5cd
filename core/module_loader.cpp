#include <cstdlib>
#include <fstream>

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse {

namespace fs = std::filesystem;

namespace {

/// This code is linked into the command in bin, the libraries in lib, and the modules themselves.
fs::path find_module_folder() {
  static const char anchor = 0;
  Dl_info symbol{};
  link_map* holder = nullptr;
  std::error_code unknown;
  if (dladdr1(&anchor, &symbol, reinterpret_cast<void**>(&holder), RTLD_DL_LINKMAP) == 0 || *holder->l_name == '\0')
    return fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() / "lib/ringfuse";
  const fs::path library = fs::canonical(holder->l_name, unknown);
  return library.filename().string().starts_with("ringfuse-") ? library.parent_path()
                                                              : library.parent_path() / "ringfuse";
}

/// Resolved at load time, since a library may be loaded by a relative path and the program may change directory later.
const fs::path module_folder = find_module_folder();

/// CMake leaves a note with the cause and the remedy in the place of a module that it does not build.
std::string why_missing(const fs::path& module, std::string_view library) {
  std::ifstream file(fs::path(module).replace_extension("missing"));
  if (std::string note; std::getline(file, note))
    return fmt::format("this ringfuse was built without {}: {}", library, note);
  return fmt::format("this ringfuse was built without {0} (there is no {1}). Build it again where CMake finds {0}",
                     library, module.string());
}

}  // namespace

fs::path module_path(std::string_view name) {
  const std::string file = fmt::format("ringfuse-{}.so", name);
  const char* folder = std::getenv("RINGFUSE_MODULE_PATH");
  if (folder != nullptr && *folder != '\0') return fs::path(folder) / file;
  return module_folder / file;
}

const void* load_module_functions(std::string_view name, std::string_view library) {
  const fs::path path = module_path(name);
  std::error_code unknown;
  if (!fs::exists(path, unknown)) throw InputError(why_missing(path, library));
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
