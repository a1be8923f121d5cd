#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>

namespace ringfuse::io {
namespace {

namespace fs = std::filesystem;

std::string failure(std::string_view action, const fs::path& path) {
  const std::string reason = last_system_error();
  return fmt::format("cannot {} {}: {}", action, path.string(), reason);
}

}  // namespace

std::string last_system_error() { return std::generic_category().message(errno); }

Bytes map_file(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0) {
    throw InputError(failure("read", path) + ". Check the path and its permissions");
  }
  if (!S_ISREG(status.st_mode)) {
    throw InputError(fmt::format("{} is {}; name a regular file", path.string(),
                                 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, File(path, O_RDONLY).descriptor(), 0);
  if (data == MAP_FAILED) throw InputError(failure("map", path));
  return {std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); }),
          {static_cast<const std::byte*>(data), size}};
}

Bytes read_whole(const fs::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);  // A pipe must not hold it up.
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) throw Error(failure("read", path));
  const auto size = static_cast<std::size_t>(status.st_size);
  const std::shared_ptr<std::byte[]> memory(new std::byte[size]);
  std::size_t filled = 0;
  while (filled < size) {
    const ssize_t count = read(file.descriptor(), memory.get() + filled, size - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw Error(failure("read", path));
    if (count > 0) filled += count;
  }
  return {memory, {memory.get(), filled}};
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw Error(failure((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path_));
}

File::~File() { close(descriptor_); }

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      throw Error(failure("write", path_));
    }
  }
}

void File::write_past_cache(std::span<const std::byte> bytes) const {
  const int flags = fcntl(descriptor_, F_GETFL);
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % page == 0 &&
      fcntl(descriptor_, F_SETFL, flags | O_DIRECT) == 0) {
    while (bytes.size() >= page) {
      const ssize_t written =
          ::write(descriptor_, bytes.data(), std::min(bytes.size() / page, std::size_t{1} << 18U) * page);
      if (written < 0 && errno != EINVAL && errno != EFAULT && errno != EINTR) throw Error(failure("write", path_));
      if (written <= 0) break;
      bytes = bytes.subspan(written);
    }
    fcntl(descriptor_, F_SETFL, flags);
  }
  write(bytes);
}

void File::sync() const {
  // Some network file systems cannot sync, and say so with EINVAL.
  if (fsync(descriptor_) != 0 && errno != EINVAL) throw Error(failure("write", path_));
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(path),
      partial_path_(fs::path(path).concat(".partial")),
      file_(partial_path_, O_WRONLY | O_CREAT | O_TRUNC) {}

AtomicFile::~AtomicFile() {
  if (!partial_path_.empty()) unlink(partial_path_.c_str());
}

void AtomicFile::commit() {
  file_.sync();
  if (rename(partial_path_.c_str(), path_.c_str()) != 0) throw Error(failure("write", path_));
  partial_path_.clear();
  sync_folder(path_.has_parent_path() ? path_.parent_path() : ".");
}

void sync_folder(const fs::path& path) { File(path, O_RDONLY).sync(); }

void write_atomically(const fs::path& path, std::string_view text) {
  AtomicFile output(path);
  output.file().write(text);
  output.commit();
}

}  // namespace ringfuse::io
