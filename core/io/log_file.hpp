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

/// A file that is never worth a run. A thread of its own writes it, so a disk that fails or hangs holds nobody up. What
/// cannot be written waits in memory, and follows once the disk works again. Thread-safe.
class LogFile {
 public:
  /// Returns how many bytes of the file stay. It runs on the log's thread, which may outlive the log, until it
  /// succeeds.
  using Preparation = std::function<std::int64_t()>;

  using Pause = std::shared_ptr<const std::atomic<bool>>;

  struct Options {
    std::string ending{};  ///< Always follows what has been written, as the bracket of a list does.
    Pause pause{};         ///< While it is true, nothing is written or waited for.
  };

  LogFile(std::filesystem::path path, Preparation prepare, Options options);
  ~LogFile();

  /// The file has all of the text or none, unless the job is killed in the write.
  void append(std::string_view text);

  /// Both wait until all is written and synced, or the disk has had its time: a little, or that of any failing call.
  void flush();
  void finish();

  /// Why it is behind, once a wait for it has run out or would. Empty from then on.
  std::string take_complaint();

 private:
  class Writer;

  std::shared_ptr<Writer> writer_;
  std::thread thread_;
};

/// For other work on a file that is not worth a run. It gets the time of a failing call, on a thread that may outlive
/// this one. Returns why it failed or hangs, and else nothing. It passes an InputError on.
std::string try_as_log(const std::filesystem::path& path, std::function<void()> work);

}  // namespace ringfuse::io
