#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/launch/accounts/timeline_file.hpp>
#include <ringfuse/launch/record.hpp>
#include <ringfuse/launch/terminal.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view trace_opening =
    R"([{"name":"ringfuse timeline","ph":"M","pid":0,"args":{"format_version":1}})";
constexpr std::string_view trace_closing = "\n]\n";

std::string trace_label(const char* kind, int rank, int track, const std::string& arguments) {
  return fmt::format(R"(,{}{{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{{}}}}})", '\n', kind, rank, track,
                     arguments);
}

/// Several buckets can wait at once, which only events with an `id` may do.
std::string trace_events(const comm::Timeline::Span& span, int rank, double origin, std::int64_t& waits) {
  const std::string start = fmt::format(R"(,{}{{"name":{},"pid":{},)", '\n', to_json_text(span.name), rank);
  // Whole nanoseconds, so that a span ends exactly where the next begins.
  const double begin = std::round(1e9 * (span.begin - origin)) / 1e3;
  const double end = std::max(begin, std::round(1e9 * (span.end - origin)) / 1e3);
  if (span.track == comm::Timeline::Track::bucket_wait) {
    const std::string common = fmt::format(R"("tid":1,"cat":"bucket wait","id2":{{"local":"{:#x}"}},)", ++waits);
    const std::string named = fmt::format(R"(,{}{{"name":"bucket waits","pid":{},{})", '\n', rank, common);
    return fmt::format(R"({0}"ph":"b","ts":{1:.3f},"args":{{"step":{3},"for":{4}}}}}{0}"ph":"e","ts":{2:.3f}}})", named,
                       begin, end, span.step, to_json_text(span.name));
  }
  const bool computes = span.track == comm::Timeline::Track::compute;
  return fmt::format(R"({}"tid":{},"cat":"{}","ph":"X","ts":{:.3f},"dur":{:.3f},"args":{{"step":{}{}}}}})", start,
                     computes            ? 1
                     : span.is_on_device ? 3
                                         : 2,
                     computes ? "compute" : "collective", begin, end - begin, span.step,
                     computes ? "" : fmt::format(R"(,"bytes":{})", span.bytes));
}

}  // namespace

ClockOffset clock_offset(std::span<const BarrierTimes> own, std::span<const BarrierTimes> reference) {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  for (std::size_t barrier = 0; barrier < own.size(); ++barrier) {
    least = std::max(least, own[barrier].entered - reference[barrier].left);
    most = std::min(most, own[barrier].left - reference[barrier].entered);
  }
  return {(least + most) / 2, std::abs(most - least) / 2};
}

TimelineFile::TimelineFile(comm::Engine& engine, const TimelineOptions& options, std::int64_t first_step,
                           std::int64_t last_step)
    : engine_(engine),
      path_(options.path),
      first_(options.first_step.value_or(first_step)),
      last_(options.last_step.value_or(first_ + TimelineOptions::usual_steps - 1)) {
  comm::World& world = engine.world();
  world.require_same({{"--timeline-steps", path_.empty() ? "none" : fmt::format("{}-{}", first_, last_)}});
  world.together([&] {
    if (path_.empty() || world.rank() != 0) return;
    std::error_code error;
    std::string found(trace_opening.find(','), '\0');
    if (std::filesystem::exists(path_, error) &&
        (!std::filesystem::is_regular_file(path_, error) ||
         (std::ifstream(path_).read(found.data(), std::ssize(found)).gcount() > 0 &&
          !trace_opening.starts_with(found))))
      throw InputError(fmt::format(
          "--timeline {} is no trace of ringfuse's, and will not be overwritten. Name another file", path_));
    try {
      std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), error);
      file_ = std::make_unique<io::File>(path_, O_WRONLY | O_CREAT);
    } catch (const Error& failure) {
      throw InputError(fmt::format("--timeline: {}. Name another file", failure.what()));
    }
    if (std::filesystem::is_empty(path_, error)) append(std::string(trace_opening));
    if (first_ > last_step || last_ < first_step)
      print_warning(fmt::format("--timeline-steps {}-{} traces nothing, since this job takes steps {} to {}", first_,
                                last_, first_step, last_step));
  });
}

void TimelineFile::before_step(std::int64_t step) {
  if (path_.empty()) return;
  if (step > last_) return finish();
  if (step < first_) return;
  is_on_ ? flush(/*waits=*/false) : start();
  engine_.timeline().set_step(step);
}

void TimelineFile::start() {
  comm::World& world = engine_.world();
  engine_.timeline().start();
  is_on_ = true;
  std::vector<BarrierTimes> own(32);
  for (BarrierTimes& times : own) {
    times.entered = comm::steady_seconds();
    world.barrier();
    times.left = comm::steady_seconds();
  }
  std::vector<BarrierTimes> reference = own;
  world.broadcast(std::as_writable_bytes(std::span(reference)), 0);
  const ClockOffset offset = world.rank() == 0 ? ClockOffset() : clock_offset(own, reference);
  origin_ = reference.front().entered + offset.seconds;

  const std::vector<ClockOffset> offsets = world.all_gather(offset);
  if (!file_) return;
  std::string labels(trace_opening);
  for (int rank = 0; rank < world.size(); ++rank) {
    labels += trace_label("process_name", rank, 0,
                          fmt::format(R"("name":{},"clock_uncertainty_us":{:.1f})", to_json_text(world.name_of(rank)),
                                      1e6 * offsets[rank].uncertainty));
    labels += trace_label("process_sort_index", rank, 0, fmt::format(R"("sort_index":{})", rank));
    labels += trace_label("thread_name", rank, 1, R"("name":"compute")");
    labels += trace_label("thread_name", rank, 2, R"("name":"collectives")");
    if (engine_.device().kind() != "cpu")
      labels += trace_label("thread_name", rank, 3, R"("name":"collectives on the GPU")");
  }
  size_ = 0;

  set_earlier_trace_aside();
  append(labels);
}

/// That of a job which crashed must outlast the requeued one.
void TimelineFile::set_earlier_trace_aside() {
  std::error_code error;
  const std::filesystem::path path = path_;
  if (file_size(path, error) <= trace_opening.size() + trace_closing.size()) return;
  std::filesystem::path aside = path;
  for (int number = 1; exists(aside, error); ++number)
    aside.replace_filename(fmt::format("{}.{}{}", path.stem().string(), number, path.extension().string()));
  rename(path, aside, error);
  file_ = std::make_unique<io::File>(path, O_WRONLY | O_CREAT | O_TRUNC);
}

void TimelineFile::flush(bool waits) {
  comm::World& world = engine_.world();
  std::string own;
  {
    const comm::Activity::Scope waiting = world.activity().wait_for_device();
    for (const comm::Timeline::Span& span : engine_.timeline().take(waits))
      own += trace_events(span, world.rank(), origin_, waits_);
  }
  own.resize(std::ranges::max(world.all_gather(own.size())), '\0');
  std::string all(io::Bytes{nullptr, world.gather(std::as_bytes(std::span(own)), 0)}.text());
  std::erase(all, '\0');
  if (file_) append(all);
}

void TimelineFile::append(const std::string& events) {
  const auto write_at_end = [this](std::string_view text) {
    lseek(file_->descriptor(), size_, SEEK_SET);
    file_->write(text);
  };
  try {
    write_at_end(events + std::string(trace_closing));
    size_ += std::ssize(events);
  } catch (const Error& error) {
    print_warning(fmt::format("{}. The timeline ends here, and training goes on", error.what()));
    if (ftruncate(file_->descriptor(), size_) == 0) {
      [[maybe_unused]] const ssize_t best_effort =
          pwrite(file_->descriptor(), trace_closing.data(), trace_closing.size(), size_);
    }
    file_.reset();
  }
}

void TimelineFile::finish() {
  if (!std::exchange(is_on_, false)) return;
  engine_.timeline().stop();
  flush(/*waits=*/true);
}

}  // namespace ringfuse::launch
