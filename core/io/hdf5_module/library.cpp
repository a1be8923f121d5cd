#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/io/hdf5_module/library.hpp>

namespace ringfuse::io::hdf5 {
namespace {

std::mutex& library_mutex() {
  static std::mutex mutex;
  return mutex;
}

/// The descriptions on the library's error stack, the deepest first.
std::vector<std::string> error_stack() {
  std::vector<std::string> reasons;
  const H5E_walk2_t note = [](unsigned /*depth*/, const H5E_error2_t* error, void* found) {
    if (error->desc != nullptr) static_cast<std::vector<std::string>*>(found)->emplace_back(error->desc);
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note, &reasons);
  return reasons;
}

}  // namespace

Shared& shared() {
  static auto* const state = new Shared;  // The library may call back while the process exits.
  return *state;
}

Call::Call(std::string subject) : lock_(library_mutex()), subject_(std::move(subject)) {
  H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Call::~Call() {
  shared().failure = nullptr;
  H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

void Call::fail() const {
  // After a damaged file, the library complains at exit unless its printing is off. This runs just before that.
  [[maybe_unused]] static const int registered = std::atexit([] { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
  const std::vector<std::string> reasons = error_stack();
  const auto mentions = [&](std::string_view words) {
    return std::ranges::any_of(reasons, [&](const std::string& each) { return each.find(words) != std::string::npos; });
  };
  const auto problem = [&]() -> std::string {
    if (mentions("already open for write"))
      return "is still open in the program that writes it, or that program crashed. Let it close the file; after a "
             "crash, run h5clear -s";
    if (mentions("truncated file")) return "is truncated. Copy or download it again, or let its writer finish";
    if (mentions("file signature not found"))
      return "is not an HDF5 or NetCDF-4 file. Check the path, or copy it again";
    if (mentions("is not registered"))
      return "needs a filter that HDF5 lacks. Install its plugin, and name the plugin's folder in HDF5_PLUGIN_PATH";
    std::string reason = reasons.empty() ? "no reason is given" : reasons[0];
    std::ranges::replace(reason, '\n', ' ');
    return fmt::format("cannot be read by HDF5 {}.{} ({}). If it is damaged, copy or download it again", H5_VERS_MAJOR,
                       H5_VERS_MINOR, reason);
  };
  throw InputError(fmt::format("{} {}", subject_, problem()));
}

}  // namespace ringfuse::io::hdf5
