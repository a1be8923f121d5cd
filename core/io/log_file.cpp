#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/log_file.hpp>
#include <ringfuse/core/wait_timer.hpp>

namespace ringfuse::io {

class LogFile::Writer {
 public:
  Writer(std::filesystem::path path, Prepare prepare, Options options)
      : path_(std::move(path)),
        prepare_(std::move(prepare)),
        ending_(std::move(options.ending)),
        pause_(std::move(options.pause)) {}

  void run() {
    exempt_this_thread(/*retries=*/false);
    std::unique_lock lock(mutex_);
    for (Seconds pause = shortest_pause; !is_closing_;) {
      if (!has_work()) {
        changed_.wait(lock);
      } else if (is_paused()) {
        note_progress();
        changed_.wait_for(lock, shortest_pause);
      } else if (write_some(lock)) {
        pause = shortest_pause;
      } else {
        changed_.wait_for(lock, pause, [this] { return is_closing_ || is_hurried_; });
        pause = std::min(2 * pause, Seconds(1));
      }
    }
    lock.unlock();
    file_.reset();
    lock.lock();
    has_ended_ = true;
    changed_.notify_all();
  }

  void append(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() > max_waiting_bytes) return;
    start_clock();
    waiting_ += text;
    ++appended_;
    changed_.notify_all();
  }

  /// The timeout counts from the last progress, so that a stuck log is not waited for again and again.
  void flush(double seconds) {
    std::unique_lock lock(mutex_);
    start_clock();
    const std::int64_t wanted = to_sync_ = appended_;
    is_hurried_ = true;
    changed_.notify_all();
    for (const Stopwatch stopwatch; synced_ < wanted && !is_paused(); changed_.wait_for(lock, shortest_pause)) {
      const bool is_late = since_progress_.seconds() >= std::min(seconds, worth_waiting_);
      if (stopwatch.seconds() >= shortest_flush && is_late) {
        was_given_up_ = true;
        return;
      }
    }
  }

  /// Returns whether the thread has ended.
  bool close() {
    std::unique_lock lock(mutex_);
    is_closing_ = true;
    changed_.notify_all();
    return changed_.wait_for(lock, Seconds(has_work() ? 0.05 : retry_seconds() / 5), [this] { return has_ended_; });
  }

  std::string take_warning() {
    const std::scoped_lock lock(mutex_);
    const bool is_stuck = has_work() && (was_given_up_ || since_progress_.seconds() > retry_seconds());
    if (!is_stuck || std::exchange(has_warned_, true)) return {};
    return failure_.empty() ? fmt::format("writing {} has not returned", path_.string()) : failure_;
  }

 private:
  using Seconds = std::chrono::duration<double>;

  static constexpr Seconds shortest_pause{0.005};
  static constexpr double shortest_flush = 0.05;
  static constexpr std::size_t max_waiting_bytes = std::size_t{256} << 20U;
  static constexpr std::size_t max_unsynced_bytes = std::size_t{1} << 20U;

  bool has_work() const { return written_ < appended_ || synced_ < to_sync_; }

  bool is_paused() const { return pause_ && *pause_; }

  void note_progress() { since_progress_ = WaitTimer(retry_seconds()); }

  void start_clock() {
    if (!has_work()) note_progress();
  }

  /// Releases the lock while it writes.
  bool write_some(std::unique_lock<std::mutex>& lock) {
    if (unsynced_.size() <= max_waiting_bytes) unsynced_ += std::exchange(waiting_, {});
    const std::int64_t count = appended_;
    const bool syncs = synced_ < to_sync_ || unsynced_.size() > max_unsynced_bytes;
    is_hurried_ = false;
    lock.unlock();
    std::string failure;
    double worth_waiting = HUGE_VAL;
    try {
      write(syncs);
    } catch (const StorageError& error) {
      failure = error.cause();
      if (error.is_permanent() || error.is_disk_full()) worth_waiting = error.is_permanent() ? 0 : retry_seconds() / 5;
    } catch (const std::exception& error) {
      failure = error.what();
      worth_waiting = 0;
    }
    if (!failure.empty()) roll_back();
    lock.lock();
    failure_ = failure;
    worth_waiting_ = worth_waiting;
    if (failure.empty()) {
      written_ = count;
      if (syncs) synced_ = count;
      note_progress();
      was_given_up_ = false;
    }
    changed_.notify_all();
    return failure.empty();
  }

  void write(bool syncs) {
    if (!synced_size_) synced_size_ = prepare_();
    // After a failure, all that was not synced is written again: the kernel may have dropped it.
    const std::size_t from = file_ ? whole_bytes_ : 0;
    if (!file_) {
      file_.emplace(path_, O_WRONLY | O_CREAT | O_NONBLOCK);
      if (!is_cut_) file_->truncate(*synced_size_);
      is_cut_ = true;
    }
    file_->write_at(*synced_size_ + static_cast<std::int64_t>(from), unsynced_.substr(from) + ending_);
    whole_bytes_ = unsynced_.size();
    if (!syncs) return;
    file_->sync();
    *synced_size_ += std::ssize(std::exchange(unsynced_, {}));
    whole_bytes_ = 0;
  }

  /// Cuts off what a failed write may have left.
  void roll_back() {
    try {
      if (file_ && is_cut_) {
        const std::int64_t size = *synced_size_ + static_cast<std::int64_t>(whole_bytes_);
        file_->truncate(size);
        if (size > 0) file_->write_at(size, ending_);
      }
    } catch (const StorageError&) {  // NOLINT(bugprone-empty-catch): the next try writes over it.
    }
    file_.reset();
  }

  const std::filesystem::path path_;
  const Prepare prepare_;
  const std::string ending_;
  const Pause pause_;

  // Used only by the log's thread.
  std::optional<File> file_;
  std::optional<std::int64_t> synced_size_;
  std::string unsynced_;
  std::size_t whole_bytes_ = 0;  ///< How much of `unsynced_` is in the file.
  bool is_cut_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string waiting_;
  std::string failure_;              ///< Why the latest write failed; empty if it succeeded.
  double worth_waiting_ = HUGE_VAL;  ///< How many seconds a flush may wait after that failure.
  WaitTimer since_progress_{retry_seconds()};

  // Counts of appends. Opening the file is the first.
  std::int64_t appended_ = 1;
  std::int64_t written_ = 0;
  std::int64_t to_sync_ = 0;
  std::int64_t synced_ = 0;

  bool is_hurried_ = false;
  bool was_given_up_ = false;
  bool has_warned_ = false;
  bool is_closing_ = false;
  bool has_ended_ = false;
};

LogFile::LogFile(std::filesystem::path path, Prepare prepare, Options options)
    : writer_(std::make_shared<Writer>(std::move(path), std::move(prepare), std::move(options))),
      thread_(&Writer::run, writer_) {}

LogFile::~LogFile() {
  flush();
  writer_->close() ? thread_.join() : thread_.detach();
}

void LogFile::append(std::string_view text) { writer_->append(text); }
void LogFile::flush() { writer_->flush(retry_seconds() / 5); }
void LogFile::finish() { writer_->flush(retry_seconds()); }
std::string LogFile::take_warning() { return writer_->take_warning(); }

std::string try_best_effort(const std::filesystem::path& path, std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> done = task.get_future();
  std::thread thread([task = std::move(task)]() mutable {
    exempt_this_thread(/*retries=*/true);
    task();
  });
  if (!wait_until_ready(done, 1.2 * retry_seconds())) {
    thread.detach();
    return fmt::format("writing {} has not returned", path.string());
  }
  thread.join();
  try {
    done.get();
  } catch (const StorageError& error) {
    return error.cause();
  }
  return {};
}

}  // namespace ringfuse::io
