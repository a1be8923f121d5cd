#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>

#include <ringfuse/comm/profile/json_text.hpp>
#include <ringfuse/comm/profile/trace_file.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>

namespace ringfuse::comm {
namespace {

constexpr std::string_view trace_opening =
    R"([{"name":"ringfuse timeline","ph":"M","pid":0,"args":{"format_version":1}})";
constexpr std::string_view trace_closing = "\n]\n";

/// Horovod's name for the collective, for scripts that read Horovod's timelines.
const char* activity_of(Collective collective) {
  constexpr std::array names{"ALLREDUCE", "ALLGATHER", "REDUCESCATTER", "BROADCAST", "ALLTOALL", "BARRIER",
                             "REDUCE",    "GATHER",    "SCATTER",       "SEND",      "RECEIVE"};
  return names.at(static_cast<std::size_t>(collective));
}

/// Rounds to whole nanoseconds, so that a span ends exactly where the next begins.
double trace_microseconds(double seconds) { return std::round(1e9 * seconds) / 1e3; }

bool can_overwrite(const std::filesystem::path& path) {
  const io::FileType type = io::status_of(path).type;
  if (type != io::FileType::regular) return type == io::FileType::none;
  return trace_opening.starts_with(io::read_start(path, trace_opening.find(',')));
}

void create_trace(const std::filesystem::path& path, const std::string& setting) {
  if (!can_overwrite(path)) {
    throw InputError(fmt::format("{} {} is not a ringfuse timeline, and will not be overwritten. Name another file",
                                 setting, path.string()));
  }
  try {
    io::create_folders(path.parent_path());
    const io::File file(path, O_WRONLY | O_CREAT);
    if (io::status_of(path).size == 0) file.write_at(0, std::string(trace_opening).append(trace_closing));
  } catch (const io::StorageError& error) {
    if (error.is_permanent() && error.code() != EFBIG)
      throw InputError(fmt::format("{}: {}. Name another file", setting, error.cause()));
  }
}

/// Renames an earlier trace. Returns the number of bytes that the LogFile keeps, which is none.
std::int64_t rotate_earlier_trace(const std::filesystem::path& path) {
  if (!can_overwrite(path))
    throw Error(fmt::format("{} is not a ringfuse timeline, and will not be overwritten", path.string()));
  if (io::status_of(path).size > std::ssize(trace_opening) + std::ssize(trace_closing))
    io::rename_path(path, io::unused_path(path));
  io::create_folders(path.parent_path());
  return 0;
}

}  // namespace

std::string trace_labels(int rank, const std::string& name, double clock_uncertainty, bool has_gpu) {
  const auto label = [rank](const char* kind, int track, const std::string& arguments) {
    return fmt::format(R"(,{}{{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{{}}}}})", '\n', kind, rank, track,
                       arguments);
  };
  return label("process_name", 0,
               fmt::format(R"("name":{},"clock_uncertainty_us":{:.1f})", to_json_text(name), 1e6 * clock_uncertainty)) +
         label("process_sort_index", 0, fmt::format(R"("sort_index":{})", rank)) +
         label("thread_name", 1, R"("name":"compute")") + label("thread_name", 2, R"("name":"collectives")") +
         (has_gpu ? label("thread_name", 3, R"("name":"collectives on the GPU")") : "");
}

std::string trace_events(const Timeline::Span& span, int rank, double origin, std::int64_t& waits) {
  const double begin = trace_microseconds(span.begin - origin);
  const double end = std::max(begin, trace_microseconds(span.end - origin));
  if (span.track == Timeline::Track::bucket_wait || span.track == Timeline::Track::negotiation) {
    // Only events with an `id` may overlap.
    const std::string named =
        fmt::format(R"(,{0}{{"name":"{1}s","pid":{2},"tid":1,"cat":"{1}","id2":{{"local":"{3:#x}"}},)", '\n',
                    span.track == Timeline::Track::bucket_wait ? "bucket wait" : "negotiation", rank, ++waits);
    const std::string activity = span.track == Timeline::Track::negotiation
                                     ? fmt::format(R"(,"activity":"NEGOTIATE_{}")", activity_of(span.collective))
                                     : "";
    return fmt::format(R"({0}"ph":"b","ts":{1:.3f},"args":{{"step":{3},"for":{4}{5}}}}}{0}"ph":"e","ts":{2:.3f}}})",
                       named, begin, end, span.step, to_json_text(span.name), activity);
  }
  const bool computes = span.track == Timeline::Track::compute;
  const int thread = computes ? 1 : (span.is_on_device ? 3 : 2);
  return fmt::format(
      R"(,{}{{"name":{},"pid":{},"tid":{},"cat":"{}","ph":"X","ts":{:.3f},"dur":{:.3f},"args":{{"step":{}{}}}}})", '\n',
      to_json_text(span.name), rank, thread, computes ? "compute" : "collective", begin, end - begin, span.step,
      computes ? "" : fmt::format(R"(,"bytes":{},"activity":"{}")", span.bytes, activity_of(span.collective)));
}

std::string trace_anchor(int rank, double origin) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return fmt::format(R"(,{}{{"name":"clock","ph":"M","pid":{},"args":{{"start_time_since_epoch_in_micros":{:.0f}}}}})",
                     '\n', rank, 1e6 * (now.count() - (steady_seconds() - origin)));
}

std::string trace_cycle_mark(const Timeline::Span& span, int rank, double origin) {
  return fmt::format(R"(,{}{{"name":"CYCLE_START","pid":{},"tid":2,"ph":"i","s":"g","ts":{:.3f}}})", '\n', rank,
                     trace_microseconds(span.begin - origin));
}

TraceFile::TraceFile(std::filesystem::path path, std::string_view setting, std::function<void(std::string_view)> warn)
    : path_(std::move(path)), warn_(std::move(warn)) {
  // If storage fails here, the LogFile retries later and warns.
  io::try_best_effort(path_, std::bind_front(create_trace, path_, std::string(setting)));
}

TraceFile::~TraceFile() {
  if (!file_) return;
  file_->finish();
  report_write_error();
}

void TraceFile::begin(const std::string& labels) {
  file_ = std::make_unique<io::LogFile>(path_, std::bind_front(rotate_earlier_trace, path_),
                                        io::LogFile::Options{std::string(trace_closing)});
  append(std::string(trace_opening) + labels);
}

void TraceFile::append(const std::string& events) {
  file_->append(events);
  report_write_error();
}

void TraceFile::report_write_error() {
  if (const std::string error = file_->take_warning(); !error.empty())
    warn_(fmt::format("{}. The timeline falls behind, and training goes on", error));
}

}  // namespace ringfuse::comm
