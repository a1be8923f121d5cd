#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ringfuse/comm/watchdog/io_counters.hpp>

namespace ringfuse::comm {
namespace {

constexpr const char* ignored_thread_name = "ringfuse:comm";

std::string proc_text(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

std::int64_t number_after(const std::string& text, std::string_view label, int base = 10) {
  const std::size_t place = text.find(label);
  return place == std::string::npos ? 0 : std::strtoll(text.c_str() + place + label.size(), nullptr, base);
}

std::vector<int> numbers_in(const char* folder) {
  std::vector<int> numbers;
  std::error_code ignored_error;
  for (std::filesystem::directory_iterator entry(folder, ignored_error), end; entry != end;
       entry.increment(ignored_error))
    numbers.push_back(static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10)));
  return numbers;
}

/// Uses cached attributes only: to ask the server, NFS would first flush the file.
std::optional<struct statx> cached_status(int descriptor) {
  struct statx status {};
  const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  if (statx(descriptor, "", flags, STATX_TYPE | STATX_INO | STATX_SIZE, &status) != 0) return std::nullopt;
  return status;
}

/// The file's clean pages in the page cache, which grow during a long read or a sync. Needs Linux 6.5.
std::int64_t clean_cached_pages(int descriptor) {
  constexpr long cachestat = 451;  // The same on all architectures, and missing from older headers.
  const std::array<std::uint64_t, 2> whole_file{};
  std::array<std::int64_t, 5> pages{};  // Cached, dirty, being written, and two kinds of evicted.
  if (syscall(cachestat, descriptor, whole_file.data(), pages.data(), 0) != 0) return 0;
  return pages[0] - pages[1] - pages[2];
}

std::int64_t minor_faults(const std::string& thread_stat) {
  std::istringstream fields(thread_stat.substr(thread_stat.rfind(')') + 1));
  std::string field;
  for (int skipped = 0; skipped < 7; ++skipped) fields >> field;
  std::int64_t faults = 0;
  fields >> faults;
  return faults;
}

/// Estimates the progress of the system call that the thread is in. The kernel counts a call's bytes only when it ends.
void record_call(IoCounters::Thread& thread, const std::string& folder, const std::string& thread_stat) {
  constexpr std::array file_calls{SYS_read,     SYS_pread64, SYS_readv,     SYS_preadv,         SYS_preadv2,
                                  SYS_write,    SYS_writev,  SYS_pwrite64,  SYS_pwritev,        SYS_pwritev2,
                                  SYS_sendfile, SYS_fsync,   SYS_fdatasync, SYS_copy_file_range};
  const std::string call = proc_text(folder + "/syscall");  // "NUMBER 0xARGUMENT ...", or "running".
  int number = 0;
  int descriptor = 0;
  if (!(std::istringstream(call) >> number >> std::hex >> descriptor)) return;
  if (std::ranges::count(file_calls, number) == 0 || descriptor <= STDERR_FILENO) return;
  const std::optional<struct statx> status = cached_status(descriptor);
  if (!status) return;
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  thread.call = call;
  if (S_ISFIFO(status->stx_mode)) {
    // Only the pipe's other end wakes the thread. That would not hold for a disk, which also wakes it in vain.
    thread.call_progress = page * number_after(proc_text(folder + "/status"), "\nvoluntary_ctxt_switches:");
  } else if (S_ISREG(status->stx_mode)) {
    // A read into new memory touches it page by page.
    thread.call_progress = page * (clean_cached_pages(descriptor) + minor_faults(thread_stat));
    if (number != SYS_read) thread.call_progress += static_cast<std::int64_t>(status->stx_size);
  }
}

void record_thread(IoCounters& counters, int id) {
  const std::string folder = fmt::format("/proc/self/task/{}", id);
  const std::string thread_stat = proc_text(folder + "/stat");
  if (thread_stat.empty() || thread_stat.find(ignored_thread_name) != std::string::npos) return;
  const std::string io = proc_text(folder + "/io");
  IoCounters::Thread& thread = counters.threads[id];
  thread.read = {number_after(io, "syscr:"), number_after(io, "rchar:"), number_after(io, "read_bytes:")};
  thread.written = {number_after(io, "syscw:"), number_after(io, "wchar:"), number_after(io, "\nwrite_bytes:")};
  record_call(thread, folder, thread_stat);
}

void record_open_file(IoCounters& counters, int descriptor) {
  if (descriptor <= STDERR_FILENO) return;
  const std::optional<struct statx> status = cached_status(descriptor);
  if (!status || !S_ISREG(status->stx_mode) || status->stx_size == 0) return;
  const std::string info = proc_text(fmt::format("/proc/self/fdinfo/{}", descriptor));
  const std::int64_t flags = number_after(info, "flags:", 8);
  if ((flags & O_APPEND) != 0) return;  // Other processes may make such a file grow.
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  counters.files[{descriptor, status->stx_ino}] = {number_after(info, "pos:"),
                                                   writes ? static_cast<std::int64_t>(status->stx_size) : 0};
}

std::int64_t moved_by_thread(const IoCounters::Thread& before, const IoCounters::Thread& after) {
  constexpr std::int64_t discount = 16;
  constexpr std::int64_t longest_log_line = 512;
  const std::int64_t reads = after.read.calls - before.read.calls;
  const std::int64_t writes = after.written.calls - before.written.calls;
  const std::int64_t bytes = after.written.bytes - before.written.bytes;
  // A log line dirties a whole page, so pages count only if no call ended: they then come from a long call or a
  // mapping.
  const std::int64_t written = writes == 0 ? after.written.stored_bytes - before.written.stored_bytes
                               : bytes >= writes * longest_log_line ? bytes
                                                                    : bytes / discount;
  const std::int64_t fetched = reads == 0 ? after.read.stored_bytes - before.read.stored_bytes
                                          : (after.read.bytes - before.read.bytes) / discount;
  const bool is_in_one_call = reads + writes == 0 && after.call == before.call;
  return std::max({written, fetched, is_in_one_call ? after.call_progress - before.call_progress : 0, std::int64_t{0}});
}

}  // namespace

void IoCounters::ignore_this_thread() { pthread_setname_np(pthread_self(), ignored_thread_name); }

IoCounters IoCounters::now() {
  IoCounters counters;
  for (const int id : numbers_in("/proc/self/task")) record_thread(counters, id);
  for (const int descriptor : numbers_in("/proc/self/fdinfo")) record_open_file(counters, descriptor);
  return counters;
}

std::int64_t bytes_moved(const IoCounters& before, const IoCounters& after) {
  std::int64_t by_threads = 0;
  for (const auto& [id, thread] : after.threads) {
    const auto earlier = before.threads.find(id);
    by_threads += moved_by_thread(earlier != before.threads.end() ? earlier->second : IoCounters::Thread(), thread);
  }
  std::int64_t in_files = 0;
  for (const auto& [key, file] : after.files) {
    const auto earlier = before.files.find(key);
    if (earlier == before.files.end()) continue;
    in_files += std::max({file.position - earlier->second.position, file.size - earlier->second.size, std::int64_t{0}});
  }
  return std::max(by_threads, in_files);  // Most bytes show in both, so they are not added.
}

}  // namespace ringfuse::comm
