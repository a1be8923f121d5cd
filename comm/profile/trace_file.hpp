#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/comm/profile/timeline.hpp>
#include <ringfuse/core/io/log_file.hpp>

// Timelines in Chrome's trace format, which Perfetto reads too.

namespace ringfuse::comm {

/// The events that name a rank's tracks.
std::string trace_labels(int rank, const std::string& name, double clock_uncertainty, bool has_gpu);

/// `waits` numbers a rank's waits, which may overlap.
std::string trace_events(const Timeline::Span& span, int rank, double origin, std::int64_t& waits);

/// Says what time of day the trace's zero is. That is `origin` on the steady clock.
std::string trace_anchor(int rank, double origin);

/// A line across the trace where a collective begins.
std::string trace_cycle_mark(const Timeline::Span& span, int rank, double origin);

/// It is whole JSON between any two writes. It is a log: while the disk fails, it warns once and falls behind.
class TraceFile {
 public:
  /// Throws an InputError, which starts with `setting`, if the file is unwritable or something other than a trace.
  TraceFile(std::filesystem::path path, std::string_view setting, std::function<void(std::string_view)> warn);

  TraceFile(TraceFile&&) = default;
  ~TraceFile();

  /// Sets an earlier trace aside: that of a job which crashed must outlast the requeued one.
  void begin(const std::string& labels);
  void append(const std::string& events);

 private:
  void pass_on_complaint();

  std::filesystem::path path_;
  std::function<void(std::string_view)> warn_;
  std::unique_ptr<io::LogFile> file_;
};

}  // namespace ringfuse::comm
