#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/core/io/log_file.hpp>

// Writes timelines in Chrome's trace format, which Perfetto reads too. The functions return JSON events.

namespace ringfuse::comm {

/// The events that name a rank's tracks.
std::string trace_labels(int rank, const std::string& name, double clock_uncertainty, bool has_gpu);

/// The events for one span. `waits` is a counter that gives the rank's waits their ids, since they may overlap.
std::string trace_events(const Timeline::Span& span, int rank, double origin, std::int64_t& waits);

/// The event that gives the wall-clock time of the trace's zero, which is `origin` on the steady clock.
std::string trace_anchor(int rank, double origin);

/// Horovod's CYCLE_START marker, at the beginning of a collective.
std::string trace_cycle_mark(const Timeline::Span& span, int rank, double origin);

/// A trace file that is valid JSON after every write. While storage fails, it warns once and falls behind.
class TraceFile {
 public:
  /// Throws an InputError if the path is unwritable or holds something other than a trace. The message starts with
  /// `setting`, the flag or variable that named the path.
  TraceFile(std::filesystem::path path, std::string_view setting, std::function<void(std::string_view)> warn);

  TraceFile(TraceFile&&) = default;
  ~TraceFile();

  /// Renames any earlier trace first, so that a requeued job does not overwrite that of the job that crashed.
  void begin(const std::string& labels);
  void append(const std::string& events);

 private:
  void report_write_error();

  std::filesystem::path path_;
  std::function<void(std::string_view)> warn_;
  std::unique_ptr<io::LogFile> file_;
};

}  // namespace ringfuse::comm
