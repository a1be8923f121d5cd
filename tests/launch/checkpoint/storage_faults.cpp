#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

// For LD_PRELOAD. It watches the calls to anything under the folder STORAGE_ROOT, and appends "RANK CALL PATH" for each
// to the file STORAGE_TRACE. When that line is STORAGE_CALL for the time STORAGE_AT, it does as STORAGE_FAULT says:
//   once    the call fails with STORAGE_ERRNO
//   late    it takes effect, and fails all the same
//   stuck   it fails, and so does the same call to the same path from then on
//   down    it and all later calls fail
//   stale   it fails, and so does any later read of that descriptor until it is replaced
//   hang    it never returns
//   slow    each call whose line starts with STORAGE_CALL takes STORAGE_AT milliseconds
// The trace then gets the line "injected". A sync never reaches the disk, whose speed must not decide a test with a
// short
// --stall-timeout.

namespace {

std::atomic<long> matches = 0;
std::atomic<int> stale_descriptor = -1;

std::string_view setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

long number(const char* name) { return std::strtol(setting(name).begin(), nullptr, 10); }

std::string link_target(const std::string& link) {
  std::array<char, 4096> text{};
  return readlink(link.c_str(), text.data(), text.size() - 1) < 0 ? "" : text.data();
}

std::string path_of(int descriptor) { return link_target("/proc/self/fd/" + std::to_string(descriptor)); }
std::string path_of(DIR* folder) { return path_of(dirfd(folder)); }
std::string path_of(const char* path) { return *path == '/' ? path : link_target("/proc/self/cwd") + '/' + path; }

void trace(std::string line) {
  line += '\n';
  const long file =
      syscall(SYS_openat, AT_FDCWD, setting("STORAGE_TRACE").begin(), O_WRONLY | O_CREAT | O_APPEND, 0666);
  syscall(SYS_write, file, line.data(), line.size());
  syscall(SYS_close, file);
}

/// Returns the fault that this call has, if any.
std::string_view fault_of(const char* call, const std::string& path) {
  const std::string_view root = setting("STORAGE_ROOT");
  if (root.empty() || !path.starts_with(root)) return {};
  std::string line = std::string(setting("OMPI_COMM_WORLD_RANK", "0")) + ' ' + call + " ." + path.substr(root.size());
  if (const std::size_t name = line.find("tfevents"); name != std::string::npos) line.erase(name);  // It has the time.
  trace(line);
  const std::string_view fault = setting("STORAGE_FAULT");
  const long at = number("STORAGE_AT");
  if (fault == "slow") {
    if (line.starts_with(setting("STORAGE_CALL"))) usleep(1000 * at);
    return {};
  }
  if (fault == "down" && matches >= at) return fault;
  if (line != setting("STORAGE_CALL")) return {};
  const long match = ++matches;
  if (match == at) trace("injected");
  while (match == at && fault == "hang") pause();
  return match == at || (match > at && fault == "stuck") ? fault : std::string_view();
}

template <class Result, class Subject, class... Rest>
Result pass_on(const char* name, Subject subject, Rest... rest) {
  const int earlier = errno;
  auto* const next = reinterpret_cast<Result (*)(Subject, Rest...)>(dlsym(RTLD_NEXT, name));
  std::string_view fault = fault_of(name, path_of(subject));
  if constexpr (std::is_same_v<Subject, int>) {
    if (fault == "stale") stale_descriptor = subject;
    if (subject == stale_descriptor && std::string_view(name) == "pread") fault = "stale";
  }
  errno = earlier;
  if (fault.empty()) return std::string_view(name) == "fsync" ? Result() : next(subject, rest...);
  if (fault == "late" || std::string_view(name) == "close") next(subject, rest...);
  errno = static_cast<int>(number("STORAGE_ERRNO"));
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return -1;
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's own are reserved words.
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return pass_on<int>("open", path, flags, mode);
}

int dup3(int from, int to, int flags) noexcept {
  if (to == stale_descriptor) stale_descriptor = -1;
  return static_cast<int>(syscall(SYS_dup3, from, to, flags));
}

int close(int file) { return pass_on<int>("close", file); }
ssize_t pread(int file, void* to, size_t count, off_t at) { return pass_on<ssize_t>("pread", file, to, count, at); }
ssize_t write(int file, const void* from, size_t count) { return pass_on<ssize_t>("write", file, from, count); }
ssize_t pwrite(int file, const void* from, size_t count, off_t at) {
  return pass_on<ssize_t>("pwrite", file, from, count, at);
}
int fsync(int file) { return pass_on<int>("fsync", file); }
int ftruncate(int file, off_t size) noexcept { return pass_on<int>("ftruncate", file, size); }
int flock(int file, int how) noexcept { return pass_on<int>("flock", file, how); }
int fstat(int file, struct stat* status) noexcept { return pass_on<int>("fstat", file, status); }
int stat(const char* path, struct stat* status) noexcept { return pass_on<int>("stat", path, status); }
int lstat(const char* path, struct stat* status) noexcept { return pass_on<int>("lstat", path, status); }
int statvfs(const char* path, struct statvfs* status) noexcept { return pass_on<int>("statvfs", path, status); }
int access(const char* path, int mode) noexcept { return pass_on<int>("access", path, mode); }
int mkdir(const char* path, mode_t mode) noexcept { return pass_on<int>("mkdir", path, mode); }
int rmdir(const char* path) noexcept { return pass_on<int>("rmdir", path); }
int unlink(const char* path) noexcept { return pass_on<int>("unlink", path); }
int rename(const char* from, const char* to) noexcept { return pass_on<int>("rename", from, to); }
DIR* opendir(const char* path) { return pass_on<DIR*>("opendir", path); }
dirent* readdir(DIR* folder) { return pass_on<dirent*>("readdir", folder); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
