#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <ringfuse/comm/trace_file.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {
namespace {

constexpr std::string_view trace_opening =
    R"([{"name":"ringfuse timeline","ph":"M","pid":0,"args":{"format_version":1}})";
constexpr std::string_view trace_closing = "\n]\n";

std::string to_json_text(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// In Horovod's words, for the scripts that read its timelines.
const char* activity_of(Collective collective) {
  constexpr std::array names{"ALLREDUCE", "ALLGATHER", "REDUCESCATTER", "BROADCAST", "ALLTOALL", "BARRIER"};
  return names.at(static_cast<std::size_t>(collective));
}

/// In whole nanoseconds, so that a span ends exactly where the next begins.
double trace_microseconds(double seconds) { return std::round(1e9 * seconds) / 1e3; }

bool is_free_for_a_trace(const std::filesystem::path& path) {
  std::error_code error;
  if (!exists(path, error)) return true;
  if (!is_regular_file(path, error)) return false;
  std::string found(trace_opening.find(','), '\0');
  return std::ifstream(path).read(found.data(), std::ssize(found)).gcount() == 0 || trace_opening.starts_with(found);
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
  if (!is_free_for_a_trace(path_)) {
    throw InputError(fmt::format("{} {} is no trace of ringfuse's, and will not be overwritten. Name another file",
                                 setting, path_.string()));
  }
  std::error_code error;
  try {
    create_directories(path_.parent_path(), error);
    file_ = std::make_unique<io::File>(path_, O_WRONLY | O_CREAT);
  } catch (const Error& failure) {
    throw InputError(fmt::format("{}: {}. Name another file", setting, failure.what()));
  }
  if (is_empty(path_, error)) append(std::string(trace_opening));
}

void TraceFile::begin(const std::string& labels) {
  std::error_code error;
  if (file_ && file_size(path_, error) > trace_opening.size() + trace_closing.size()) {
    std::filesystem::path aside = path_;
    for (int number = 1; exists(aside, error); ++number)
      aside.replace_filename(fmt::format("{}.{}{}", path_.stem().string(), number, path_.extension().string()));
    rename(path_, aside, error);
    file_ = std::make_unique<io::File>(path_, O_WRONLY | O_CREAT | O_TRUNC);
  }
  size_ = 0;
  append(std::string(trace_opening) + labels);
}

void TraceFile::append(const std::string& events) {
  if (!file_) return;
  try {
    lseek(file_->descriptor(), size_, SEEK_SET);
    file_->write(events + std::string(trace_closing));
    size_ += std::ssize(events);
  } catch (const Error& error) {
    warn_(fmt::format("{}. The timeline ends here, and training goes on", error.what()));
    if (ftruncate(file_->descriptor(), size_) == 0) {
      [[maybe_unused]] const ssize_t best_effort =
          pwrite(file_->descriptor(), trace_closing.data(), trace_closing.size(), size_);
    }
    file_.reset();
  }
}

}  // namespace ringfuse::comm
