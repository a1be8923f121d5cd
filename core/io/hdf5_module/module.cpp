#include <fmt/format.h>

#include <ringfuse/core/io/hdf5_module/library.hpp>
#include <ringfuse/core/module_loader.hpp>

namespace ringfuse::io::hdf5 {
namespace {

/// h5py has this filter built in, so its users do not expect to need a plugin. Its third value is a chunk's size.
std::size_t lzf_filter(unsigned flags, std::size_t value_count, const unsigned* values, std::size_t packed_bytes,
                       std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || value_count < 3) return 0;
  const std::size_t room = std::size_t{values[2]} + 1024;  // Filters before it may have added a header or a checksum.
  void* out = H5allocate_memory(room, false);
  if (out == nullptr) return 0;
  const std::size_t size = shared().host.unpack_lzf({static_cast<const std::byte*>(*buffer), packed_bytes},
                                                    {static_cast<std::byte*>(out), room});
  if (size > 0) {
    std::swap(out, *buffer);
    *capacity = room;
  }
  H5free_memory(out);
  return size;
}

void start(const Hdf5Host& host) {
  const Call call("the HDF5 library");
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  // Before version 2, the driver's interface changed with the minor version.
  if (major != H5_VERS_MAJOR || (major == 1 && minor != H5_VERS_MINOR)) {
    throw InputError(
        fmt::format("ringfuse was built with HDF5 {}.{}, but this process has HDF5 {}.{}. Build both with one version",
                    H5_VERS_MAJOR, H5_VERS_MINOR, major, minor));
  }
  shared().host = host;
  shared().access = register_driver(call);
  const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, Hdf5Filter::lzf, 0, 1, "lzf", nullptr, nullptr, lzf_filter};
  if (H5Zfilter_avail(Hdf5Filter::lzf) <= 0) call.check(H5Zregister(&lzf));
}

constexpr Hdf5Module functions{start, open_reader, lay_out};

}  // namespace
}  // namespace ringfuse::io::hdf5

RINGFUSE_EXPORT_MODULE(ringfuse::io::hdf5::functions);
