#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::io {
namespace {

/// Non-blocking, since opening a pipe would wait for its writer.
std::shared_ptr<File> open_for_reading(const std::filesystem::path& path) {
  max_open_files();
  return std::make_shared<File>(path, O_RDONLY | O_NONBLOCK);
}

}  // namespace

std::int64_t max_open_files() {
  static const auto most = [] {
    rlimit limit{1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1U << 17U)), limit.rlim_max};
    const rlim_t allowed = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    return static_cast<std::int64_t>(std::min<rlim_t>(allowed, 1U << 17U));
  }();
  return most;
}

void reject(std::string_view name, std::string_view problem) { throw InputError(fmt::format("{} {}", name, problem)); }

void reject_damaged(std::string_view name, std::string_view problem) {
  reject(name, fmt::format("{}. Copy or download it again", problem));
}

void FileRange::read(std::int64_t at, std::span<std::byte> out) const {
  if (at < 0 || at > size || std::ssize(out) > size - at) reject_damaged(name, "is truncated");
  if (file->read_at(offset + at, out) < out.size())
    reject(name, "has become shorter since it was opened. Leave data alone while a job reads it");
}

std::string FileRange::text(std::int64_t at, std::int64_t count) const {
  if (at >= size) return {};
  std::string bytes(std::min(count, size - at), 0);
  read(at, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Source FileRange::source() const {
  return [range = *this, at = std::make_shared<std::int64_t>()](std::span<std::byte> out) {
    const std::int64_t count = std::min(std::ssize(out), range.size - *at);
    range.read(std::exchange(*at, *at + count), out.first(count));
    return static_cast<std::size_t>(count);
  };
}

FileRange open_file_range(const std::filesystem::path& path) {
  auto file = open_for_reading(path);
  const std::int64_t size = file->measure();
  return {std::move(file), 0, size, path.string()};
}

Source open_pipe(const std::filesystem::path& path, double timeout) {
  const int milliseconds = timeout > 0 ? static_cast<int>(std::min(1000 * timeout, 2e9)) : -1;
  return [=, file = open_for_reading(path), has_ended = std::make_shared<bool>()](std::span<std::byte> out) {
    std::size_t done = 0;
    while (done < out.size() && !*has_ended) {
      pollfd waiting{file->descriptor(), POLLIN, 0};
      const int ready = poll(&waiting, 1, milliseconds);
      if (ready == 0) {
        reject(path.string(), fmt::format("is a pipe to which nothing was written for {:g} s. Start its writer on the "
                                          "node of rank 0, or raise --stall-timeout",
                                          timeout));
      }
      const ssize_t got = ready < 0 ? -1 : ::read(file->descriptor(), out.data() + done, out.size() - done);
      if (got < 0 && errno != EINTR && errno != EAGAIN) throw_failure(Action::read, path);
      *has_ended = got == 0;
      done += std::max<ssize_t>(got, 0);
    }
    return done;
  };
}

std::string read_up_to(const Source& source, std::size_t count) {
  std::string bytes(count, 0);
  bytes.resize(source(std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

Source with_prefix(std::string prefix, Source rest) {
  return [left = std::make_shared<std::string>(std::move(prefix)), rest = std::move(rest)](std::span<std::byte> out) {
    const std::size_t count = std::min(left->size(), out.size());
    std::copy_n(reinterpret_cast<const std::byte*>(left->data()), count, out.begin());
    left->erase(0, count);
    return count + rest(out.subspan(count));
  };
}

}  // namespace ringfuse::io
