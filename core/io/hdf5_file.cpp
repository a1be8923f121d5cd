#include <cstdlib>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/hdf5_filters.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::io {
namespace {

constexpr std::string_view hdf4_signature = "\x0E\x03\x13\x01";

bool is_netcdf3(std::string_view start) { return is_among(start.substr(0, 4), {"CDF\x01", "CDF\x02", "CDF\x05"}); }

/// HDF5 holds an exclusive lock while it writes. A file system without locks fails otherwise, and is then trusted.
void require_no_writer(const FileRange& file) {
  const char* setting = std::getenv("HDF5_USE_FILE_LOCKING");
  if (setting != nullptr && is_among(setting, {"FALSE", "0"})) return;
  const std::filesystem::path path = file.name;
  const WatchedCall locking(Action::read, path);
  if (flock(file.file->descriptor(), LOCK_SH | LOCK_NB) == 0) {
    flock(file.file->descriptor(), LOCK_UN);
  } else if (errno == EWOULDBLOCK) {
    reject(file.name,
           "is still open in a program that may write it. Close it there, or set HDF5_USE_FILE_LOCKING=FALSE if it is "
           "complete");
  }
}

/// The library tries several places for a file that another one refers to.
FileRange open_for_library(const std::string& path) {
  if (status_of(path).type != FileType::regular) return {};
  FileRange file = open_file_range(path);
  require_no_writer(file);
  return file;
}

const Hdf5Module& hdf5_module() {
  static const Hdf5Module& module = []() -> const Hdf5Module& {
    // A program may have an HDF5 of its own, of another version. The module must not bind to that one.
    if (dlsym(RTLD_DEFAULT, "H5open") != nullptr)
      dlopen(module_path(Hdf5Module::name).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    const auto& loaded = load_module<Hdf5Module>();
    loaded.start({open_for_library,
                  [](const FileRange& file, std::int64_t at, std::span<std::byte> out) { file.read(at, out); },
                  unpack_lzf});
    return loaded;
  }();
  return module;
}

}  // namespace

bool starts_as_hdf5(std::string_view start) {
  constexpr std::string_view signature = "\x89HDF\r\n\x1A\n";
  // MATLAB puts a header of its own in front.
  return start.starts_with(signature) || (start.size() > 512 && start.substr(512).starts_with(signature)) ||
         is_netcdf3(start) || start.starts_with(hdf4_signature);
}

std::unique_ptr<Hdf5Reader> open_hdf5(const std::filesystem::path& path) {
  const std::string start = read_start(path, 4);
  if (is_netcdf3(start))
    reject(path.string(), "is a NetCDF-3 file, and only NetCDF-4 is read. Convert it: nccopy -k nc4 OLD.nc NEW.nc");
  if (start == hdf4_signature) reject(path.string(), "is an HDF4 file, and only HDF5 is read. Convert it with h4toh5");
  return hdf5_module().open(path);
}

Hdf5Layout lay_out_hdf5(const std::vector<Hdf5Dataset>& datasets, const std::vector<Hdf5Attribute>& attributes) {
  return hdf5_module().lay_out(datasets, attributes);
}

void require_readable(const std::string& path, const Hdf5Dataset& dataset) {
  if (!dataset.unreadable_type.empty()) {
    reject(name_dataset(path, dataset.name),
           fmt::format("holds {}. Save each quantity as a dataset of integers or floats", dataset.unreadable_type));
  }
  for (const Hdf5Filter& filter : dataset.filters) {
    if (filter.is_available || !dataset.needs_library) continue;
    reject(name_dataset(path, dataset.name),
           fmt::format("is compressed with filter {}{}, which is not installed. Name the folder of its plugin in "
                       "HDF5_PLUGIN_PATH, or save the data with gzip or lzf",
                       filter.id,
                       filter.name.empty() ? "" : fmt::format(" ({})", filter.name.substr(0, filter.name.find(';')))));
  }
}

std::string name_dataset(const std::string& path, const std::string& dataset) {
  return fmt::format("{}: the dataset '{}'", path, dataset);
}

}  // namespace ringfuse::io
