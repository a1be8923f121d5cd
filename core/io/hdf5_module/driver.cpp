#include <algorithm>
#include <cstring>
#include <limits>

#include <ringfuse/core/io/hdf5_module/library.hpp>

// A virtual file driver. It takes no locks, which many Lustre and NFS mounts would refuse.

namespace ringfuse::io::hdf5 {
namespace {

struct DriverFile : H5FD_t {
  FileRange stored;              ///< For a file that is read.
  Hdf5Layout* layout = nullptr;  ///< For one that is created.
  haddr_t allocated = 0;
};

DriverFile& own_file(H5FD_t* file) { return *static_cast<DriverFile*>(file); }
const DriverFile& own_file(const H5FD_t* file) { return *static_cast<const DriverFile*>(file); }

/// No exception may pass through the library.
template <class Work>
herr_t in_callback(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (...) {
    if (!shared().failure) shared().failure = std::current_exception();
    return -1;
  }
}

H5FD_t* open_file(const char* path, unsigned flags, hid_t /*access*/, haddr_t /*max_address*/) {
  std::unique_ptr<DriverFile> file;
  const herr_t status = in_callback([&] {
    file = std::make_unique<DriverFile>();
    if ((flags & H5F_ACC_RDWR) != 0) {
      file->layout = shared().layout;
    } else {
      file->stored = shared().host.open(path);
    }
  });
  if (status != 0 || (file->layout == nullptr && !file->stored.file)) return nullptr;
  ++shared().open_files;
  return file.release();
}

void read_layout(const Hdf5Layout& layout, std::int64_t at, std::span<std::byte> out) {
  for (const auto& [offset, bytes] : layout.metadata) {
    const std::int64_t begin = std::max(at, offset);
    const std::int64_t end = std::min(at + std::ssize(out), offset + std::ssize(bytes));
    if (begin < end) std::memcpy(&out[begin - at], &bytes[begin - offset], end - begin);
  }
}

/// A global heap holds strings and the links to dimensions. It has no checksum, and the library loops for ever on an
/// object whose size is 0. The heap and each object start with 16 bytes, whose second half is the size.
bool is_damaged_heap(std::span<const std::byte> bytes) {
  constexpr std::size_t header = 16;
  if (bytes.size() < header || std::memcmp(bytes.data(), "GCOL\1\0\0\0", 8) != 0) return false;
  const auto number_at = [&](std::size_t at, std::size_t width) {
    std::size_t number = 0;
    while (width-- > 0) number = number << 8U | std::to_integer<std::size_t>(bytes[at + width]);
    return number;
  };
  const std::size_t end = number_at(8, 4);
  for (std::size_t at = header; at + header <= std::min(end, bytes.size());) {
    const bool is_free_space = number_at(at, 2) == 0;
    const std::size_t size = is_free_space ? number_at(at + 8, 4) : header + (number_at(at + 8, 4) + 7) / 8 * 8;
    if (size == 0 || size > end - at) return true;
    at += size;
  }
  return false;
}

herr_t read_file(H5FD_t* base, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address, std::size_t size,
                 void* buffer) {
  return in_callback([&] {
    const DriverFile& file = own_file(base);
    const auto at = static_cast<std::int64_t>(address);
    const std::span out(static_cast<std::byte*>(buffer), size);
    const std::int64_t present = std::clamp<std::int64_t>(file.stored.size - at, 0, std::ssize(out));
    if (buffer == shared().decoy.get()) {
      shared().located = file.stored.slice(at, present);
      return;
    }
    // The library expects zeros past the end.
    std::ranges::fill(out.subspan(present), std::byte{});
    if (present > 0) shared().host.read(file.stored, at, out.first(present));
    if (file.layout != nullptr) return read_layout(*file.layout, at, out);
    if (is_damaged_heap(out)) throw InputError(file.stored.name + " has a damaged heap. Copy or download it again");
  });
}

herr_t write_file(H5FD_t* base, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address, std::size_t size,
                  const void* buffer) {
  Hdf5Layout* layout = own_file(base).layout;
  if (layout == nullptr) return -1;
  return in_callback([&] {
    layout->metadata.push_back({static_cast<std::int64_t>(address), {static_cast<const char*>(buffer), size}});
    layout->size = std::max(layout->size, static_cast<std::int64_t>(address + size));
  });
}

H5FD_class_t driver_class() {
  H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511;  // From 256 to 511 are for drivers that The HDF Group has not registered.
#endif
  driver.name = "ringfuse";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.open = open_file;
  driver.close = [](H5FD_t* file) {
    delete &own_file(file);
    --shared().open_files;
    return herr_t{0};
  };
  driver.query = [](const H5FD_t* /*file*/, unsigned long* features) {  // NOLINT(google-runtime-int): HDF5's type.
    *features = 0;
    return herr_t{0};
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t /*kind*/) { return own_file(file).allocated; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t /*kind*/, haddr_t end) {
    own_file(file).allocated = end;
    return herr_t{0};
  };
  driver.get_eof = [](const H5FD_t* base, H5FD_mem_t /*kind*/) {
    const DriverFile& file = own_file(base);
    return static_cast<haddr_t>(file.layout != nullptr ? file.layout->size : file.stored.size);
  };
  driver.read = read_file;
  driver.write = write_file;
  driver.truncate = [](H5FD_t* base, hid_t /*transfer*/, hbool_t /*is_closing*/) {
    const DriverFile& file = own_file(base);
    if (file.layout != nullptr) file.layout->size = static_cast<std::int64_t>(file.allocated);
    return herr_t{0};
  };
  return driver;
}

}  // namespace

hid_t register_driver(const Call& call) {
  const H5FD_class_t driver = driver_class();
  const hid_t access = call.check(H5Pcreate(H5P_FILE_ACCESS));
  call.check(H5Pset_driver(access, call.check(H5FDregister(&driver)), nullptr));
  // By default, each open file's cache grows with its index of chunks.
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  call.check(H5Pget_mdc_config(access, &cache));
  cache.initial_size = cache.min_size = cache.max_size = 512 << 10;
  call.check(H5Pset_mdc_config(access, &cache));
  return access;
}

}  // namespace ringfuse::io::hdf5
