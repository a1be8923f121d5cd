#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

// For LD_PRELOAD. It counts the calls that change or sync anything in a folder called `checkpoints`, from the first one
// whose path has FAULT_FROM in it. Call number FAULT_AT then does as FAULT says:
//   kill    the process is killed, in a write after half of the bytes
//   full    it and all later ones find the disk full, except those that remove something
//   warn    the process sends itself signal FAULT_SIGNAL

namespace {

std::atomic<long> calls = 0;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

long number(const char* name) { return std::strtol(setting(name).begin(), nullptr, 10); }

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Returns whether the call should fail.
bool strikes(std::string_view path, bool needs_room, const auto& last_act) {
  if (path.find("/checkpoints") == std::string_view::npos) return false;
  if (calls == 0 && path.find(setting("FAULT_FROM")) == std::string_view::npos) return false;
  const long past = ++calls - number("FAULT_AT");
  const std::string_view fault = setting("FAULT");
  if (past == 0 && fault == "warn") {
    kill(getpid(), static_cast<int>(number("FAULT_SIGNAL")));
    usleep(300'000);  // Another thread takes it.
  }
  if (past == 0 && fault == "kill") {
    last_act();
    kill(getpid(), SIGKILL);
  }
  const bool fails = needs_room && fault == "full" && past >= 0;
  if (fails) errno = ENOSPC;
  return fails;
}

bool strikes(std::string_view path, bool needs_room) {
  return strikes(path, needs_room, [] {});
}

struct PathOf {
  explicit PathOf(int descriptor) {
    std::array<char, 32> link{};
    (void)std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
    if (readlink(link.data(), text.data(), text.size() - 1) < 0) text[0] = '\0';
  }
  std::array<char, 4096> text{};
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's own are reserved words.
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  static auto* const next = real<decltype(write)>("write");
  const auto write_half = [&] { next(descriptor, bytes, count / 2); };
  return strikes(PathOf(descriptor).text.data(), true, write_half) ? -1 : next(descriptor, bytes, count);
}

int fsync(int descriptor) {
  return strikes(PathOf(descriptor).text.data(), true) ? -1 : real<decltype(fsync)>("fsync")(descriptor);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return strikes(path, true) ? -1 : real<int(const char*, mode_t)>("mkdir")(path, mode);
}

int rename(const char* from, const char* to) noexcept {
  return strikes(from, true) ? -1 : real<int(const char*, const char*)>("rename")(from, to);
}

int unlink(const char* path) noexcept {
  strikes(path, false);
  return real<int(const char*)>("unlink")(path);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
