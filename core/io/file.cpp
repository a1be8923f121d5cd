#include <algorithm>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>

namespace ringfuse::io {
namespace {

namespace fs = std::filesystem;

// System calls are kept small, so that a slow disk does not miss the deadline that detects a hung one.
constexpr std::size_t bytes_per_call = std::size_t{16} << 20U;
constexpr std::size_t bytes_per_sync = std::size_t{128} << 20U;

/// Non-blocking, since opening a pipe would wait for its writer.
constexpr int for_reading = O_RDONLY | O_NONBLOCK;

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)),
      descriptor_(call_with_retries((flags & O_ACCMODE) == O_RDONLY ? Action::read : Action::write, path_,
                                    [&] { return open(path_.c_str(), flags | O_CLOEXEC, 0666); })) {}

File::~File() {
  const WatchedCall closing(size_and_time_.first < 0 ? Action::write : Action::read, path_);
  close(descriptor_);
}

std::int64_t File::measure() {
  struct stat status {};
  call_with_retries(Action::read, path_, [&] { return fstat(descriptor_, &status); });
  if (!S_ISREG(status.st_mode)) {
    throw InputError(fmt::format("{} is {}; name a regular file", path_.string(),
                                 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
  }
  size_and_time_ = {status.st_size, status.st_mtime};
  return status.st_size;
}

/// A stale NFS handle never recovers, so the file is opened again under the same descriptor.
void File::reopen() const {
  File again(path_, for_reading);
  again.measure();
  if (again.size_and_time_ != size_and_time_) {
    throw InputError(
        fmt::format("{} has changed since it was opened. Leave data alone while a job reads it", path_.string()));
  }
  call(Action::read, path_, [&] { return dup3(again.descriptor_, descriptor_, O_CLOEXEC); });
}

std::size_t File::read_at(std::int64_t offset, std::span<std::byte> out) const {
  std::size_t done = 0;
  bool is_stale = false;
  const auto read_more = [&] {
    const ssize_t got = pread(descriptor_, out.data() + done, std::min(out.size() - done, bytes_per_call),
                              offset + static_cast<std::int64_t>(done));
    is_stale = got < 0 && errno == ESTALE && size_and_time_.first >= 0;
    return got;
  };
  while (done < out.size()) {
    const ssize_t got = with_retries([&] {
      if (is_stale) reopen();
      return call(Action::read, path_, read_more);
    });
    if (got == 0) break;
    done += got;
  }
  return done;
}

void File::write_at(std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = call(Action::write, path_, [&] {
      return pwrite(descriptor_, bytes.data(), std::min(bytes.size(), bytes_per_call), offset);
    });
    bytes.remove_prefix(written);
    offset += written;
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = call(Action::write, path_, [&] {
      return ::write(descriptor_, bytes.data(), std::min(bytes.size(), bytes_per_call));
    });
    bytes = bytes.subspan(written);
    unsynced_bytes_ += written;
    if (unsynced_bytes_ < bytes_per_sync) continue;
    sync();
    unsynced_bytes_ = 0;
  }
}

void File::write_direct(std::span<const std::byte> bytes) {
  const int flags = fcntl(descriptor_, F_GETFL);
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % page == 0 &&
      fcntl(descriptor_, F_SETFL, flags | O_DIRECT) == 0) {
    while (bytes.size() >= page) {
      const ssize_t written = call(Action::write, path_, [&] {
        const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size() / page * page, bytes_per_call));
        return count < 0 && (errno == EINVAL || errno == EFAULT) ? 0 : count;
      });
      if (written == 0) break;
      bytes = bytes.subspan(written);
    }
    fcntl(descriptor_, F_SETFL, flags);
  }
  write(bytes);
}

void File::truncate(std::int64_t size) const {
  call(Action::write, path_, [&] { return ftruncate(descriptor_, size); });
}

void File::sync() const {
  // Some network file systems cannot sync, and say so with EINVAL.
  call(Action::write, path_, [&] { return fsync(descriptor_) == 0 || errno == EINVAL ? 0 : -1; });
}

Bytes read_whole(const fs::path& path) {
  File file(path, for_reading);
  const auto size = static_cast<std::size_t>(file.measure());
  const std::shared_ptr<std::byte[]> memory(new std::byte[size]);
  return {memory, {memory.get(), file.read_at(0, {memory.get(), size})}};
}

std::string read_start(const fs::path& path, std::size_t max_bytes) {
  File file(path, for_reading);
  std::string text(std::min<std::size_t>(file.measure(), max_bytes), '\0');
  text.resize(file.read_at(0, std::as_writable_bytes(std::span(text))));
  return text;
}

bool have_same_contents(const fs::path& first, const fs::path& second) {
  File one(first, for_reading);
  File other(second, for_reading);
  const std::int64_t size = one.measure();
  if (other.measure() != size) return false;
  std::string ours(1U << 20U, '\0');
  std::string theirs = ours;
  for (std::int64_t offset = 0; offset < size; offset += std::ssize(ours)) {
    one.read_at(offset, std::as_writable_bytes(std::span(ours)));
    other.read_at(offset, std::as_writable_bytes(std::span(theirs)));
    if (ours != theirs) return false;
  }
  return true;
}

void write_file(const fs::path& path, const ContentWriter& fill) {
  with_retries([&] {
    File file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    fill(file);
    file.sync();
  });
}

void write_atomically(const fs::path& path, const ContentWriter& fill, const BeforeCommit& before_commit) {
  const fs::path partial = partial_path(path);
  try {
    write_file(partial, fill);
    if (before_commit) before_commit(partial);
    rename_path(partial, path);
  } catch (const std::exception&) {
    const WatchedCall removing(Action::remove, partial);
    unlink(partial.c_str());
    throw;
  }
  sync_folder(path.has_parent_path() ? path.parent_path() : ".");
}

void write_atomically(const fs::path& path, std::string_view text) {
  write_atomically(path, [&](File& file) { file.write(text); });
}

}  // namespace ringfuse::io
