#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

namespace ringfuse::io {

/// An append-only file whose failure must not stop a run. Its own thread writes it, so a failing or hung disk blocks
/// nobody. Unwritten text waits in memory until the disk works again. Thread-safe.
class LogFile {
 public:
  /// Prepares the file, and returns how many of its existing bytes to keep. It is retried until it succeeds, on the
  /// log's thread, which may outlive the log.
  using Prepare = std::function<std::int64_t()>;

  using Pause = std::shared_ptr<const std::atomic<bool>>;

  struct Options {
    std::string ending{};  ///< Kept at the end of the file, such as the closing bracket of a JSON list.
    Pause pause{};         ///< While it is true, nothing is written or waited for.
  };

  LogFile(std::filesystem::path path, Prepare prepare, Options options);
  ~LogFile();

  /// The file gets all of the text or none, unless the job is killed during the write.
  void append(std::string_view text);

  /// Both wait until all is written and synced, or until a timeout: `retry_seconds()` for `finish`, and a fifth of it
  /// for `flush`.
  void flush();
  void finish();

  /// Returns why writing is stuck, once a wait has timed out or would. It reports this only once, and is otherwise
  /// empty.
  std::string take_warning();

 private:
  class Writer;

  std::shared_ptr<Writer> writer_;
  std::thread thread_;
};

/// Runs other work on a file whose failure must not stop a run. It waits a little longer than `retry_seconds()`, for a
/// thread that may outlive the call. Returns why the work failed or hangs, or an empty string. Rethrows an InputError.
std::string try_best_effort(const std::filesystem::path& path, std::function<void()> work);

}  // namespace ringfuse::io
