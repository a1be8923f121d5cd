#include <chrono>
#include <cstdlib>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/wait_timer.hpp>
#include <ringfuse/launch/output/job_record.hpp>

namespace ringfuse::launch {
namespace {

/// The variable may name any file, so only one that the script has made is written to.
void append_if_record(const std::string& path, const std::string& line) {
  constexpr std::string_view heading = "ringfuse job record\n";
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
  if (file < 0) return;
  std::string first(heading.size(), '\0');
  [[maybe_unused]] const bool best_effort =
      pread(file, first.data(), first.size(), 0) > 0 && first == heading && write(file, line.data(), line.size()) > 0;
  close(file);
}

void append_in_background(std::string line) {
  const char* path = std::getenv("RINGFUSE_JOB_RECORD");
  if (path == nullptr) return;
  // Hung storage costs one thread and one short wait in all. io::try_best_effort would cost both at every checkpoint,
  // and waits too long for a job that is near its time limit.
  static std::mutex mutex;
  static std::future<void> latest;
  const std::scoped_lock lock(mutex);
  if (latest.valid() && latest.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  std::packaged_task<void()> task([file = std::string(path), line = std::move(line)] { append_if_record(file, line); });
  latest = task.get_future();
  std::thread(std::move(task)).detach();
  wait_until_ready(latest, 2);  // The process may be about to exit.
}

void append_event(std::string_view event, std::int64_t number) noexcept {
  try {
    append_in_background(fmt::format("{} {}\n", event, number));
  } catch (const std::exception&) {
    return;  // The script then counts one failure too many, which is no reason to end a run.
  }
}

}  // namespace

void record_training_start() noexcept { append_event("reports", 1); }

void record_checkpoint(std::int64_t step) noexcept { append_event("step", step); }

}  // namespace ringfuse::launch
