#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

// For LD_PRELOAD. It counts the calls that change or sync anything in a folder called `checkpoints`, from the first one
// whose path has FAULT_FROM in it. Call number FAULT_AT then does as FAULT says:
//   kill    the process is killed, in a write after half of the bytes
//   full    it and all later ones find the disk full, except those that remove something
//   signal  the process handles signal FAULT_SIGNAL before the call goes on
// If FAULT_TIME is set, time() always returns that.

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

/// Returns only once the handler has run. This thread has the signal blocked otherwise.
void handle_signal_now(int signal_number) {
  sigset_t wanted;
  sigset_t before;
  sigemptyset(&wanted);
  sigaddset(&wanted, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &wanted, &before);
  (void)raise(signal_number);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

/// Returns whether the call should fail.
bool inject_fault(std::string_view path, bool needs_space, const auto& before_kill) {
  if (path.find("/checkpoints") == std::string_view::npos) return false;
  if (calls == 0 && path.find(setting("FAULT_FROM")) == std::string_view::npos) return false;
  const long past = ++calls - number("FAULT_AT");
  const std::string_view fault = setting("FAULT");
  if (past == 0 && fault == "signal") handle_signal_now(static_cast<int>(number("FAULT_SIGNAL")));
  if (past == 0 && fault == "kill") {
    before_kill();
    kill(getpid(), SIGKILL);
  }
  const bool fails = needs_space && fault == "full" && past >= 0;
  if (fails) errno = ENOSPC;
  return fails;
}

bool inject_fault(std::string_view path, bool needs_space) {
  return inject_fault(path, needs_space, [] {});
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
  return inject_fault(PathOf(descriptor).text.data(), true, write_half) ? -1 : next(descriptor, bytes, count);
}

int fsync(int descriptor) {
  return inject_fault(PathOf(descriptor).text.data(), true) ? -1 : real<decltype(fsync)>("fsync")(descriptor);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return inject_fault(path, true) ? -1 : real<int(const char*, mode_t)>("mkdir")(path, mode);
}

int rename(const char* from, const char* to) noexcept {
  return inject_fault(from, true) ? -1 : real<int(const char*, const char*)>("rename")(from, to);
}

time_t time(time_t* result) noexcept {
  const time_t now = setting("FAULT_TIME").empty() ? real<time_t(time_t*)>("time")(nullptr) : number("FAULT_TIME");
  if (result != nullptr) *result = now;
  return now;
}

int unlink(const char* path) noexcept {
  inject_fault(path, false);
  return real<int(const char*)>("unlink")(path);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
