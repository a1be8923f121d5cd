#include <chrono>
#include <utility>

#include <ringfuse/comm/profile/timeline.hpp>

namespace ringfuse::comm {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Timeline::start() {
  origin_.event = device_->make_timed_event();
  device_->compute_stream().synchronize();
  device_->compute_stream().record(*origin_.event);
  origin_.seconds = steady_seconds();
  origin_.event->synchronize();
  is_on_ = true;
}

void Timeline::stop() {
  enter("");
  is_on_ = false;
  const std::scoped_lock lock(mutex_);
  computing_.reset();
}

void Timeline::move_to(Device& device) {
  device_ = &device;
  if (is_on_) start();
}

std::optional<Timeline::Timestamp> Timeline::now(Stream* stream) {
  if (!is_on_) return std::nullopt;
  if (stream == nullptr) return Timestamp{.seconds = steady_seconds()};
  Timestamp timestamp{device_->make_timed_event()};
  stream->record(*timestamp.event);
  return timestamp;
}

void Timeline::enter(const char* name) {
  const std::optional<Timestamp> timestamp = now(&device_->compute_stream());
  if (!timestamp) return;
  const std::scoped_lock lock(mutex_);
  if (computing_) pending_.push_back({computing_->span, computing_->begin, *timestamp});
  computing_ = {{Track::compute, name, step_}, *timestamp};
}

void Timeline::begin_wait() {
  const std::optional<Timestamp> timestamp = now(&device_->compute_stream());
  if (!timestamp) return;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(*timestamp);
}

void Timeline::end_wait(std::string_view name, Stream* stream) {
  const std::optional<Timestamp> timestamp = now(stream);
  if (!timestamp) return;
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return;
  pending_.push_back({{Track::bucket_wait, std::string(name), step_}, waiting_.front(), *timestamp});
  waiting_.pop_front();
}

void Timeline::add_negotiation(std::string_view name, Collective collective, const Timestamp& begin) {
  const std::optional<Timestamp> end = now(nullptr);
  if (!end) return;
  const std::scoped_lock lock(mutex_);
  pending_.push_back(
      {{.track = Track::negotiation, .name = std::string(name), .step = step_, .collective = collective}, begin, *end});
}

void Timeline::add_collective(std::string_view name, Collective collective, std::int64_t bytes, const Timestamp& begin,
                              Stream* stream) {
  const std::optional<Timestamp> end = now(stream);
  if (!end) return;
  const std::scoped_lock lock(mutex_);
  pending_.push_back(
      {{Track::collective, std::string(name), step_, bytes, stream != nullptr, 0, 0, collective}, begin, *end});
}

double Timeline::seconds_of(const Timestamp& timestamp) const {
  return timestamp.event ? origin_.seconds + timestamp.event->seconds_since(*origin_.event) : timestamp.seconds;
}

std::vector<Timeline::Span> Timeline::take(bool waits) {
  std::unique_lock lock(mutex_);
  std::deque<Pending> all = std::exchange(pending_, {});
  lock.unlock();
  const auto is_reached = [waits](const Timestamp& timestamp) {
    if (waits && timestamp.event) timestamp.event->synchronize();
    return waits || !timestamp.event || timestamp.event->done();
  };
  std::vector<Span> spans;
  Timestamp latest = origin_;
  for (; !all.empty() && is_reached(all.front().begin) && is_reached(all.front().end); all.pop_front()) {
    auto& [span, begin, end] = all.front();
    span.begin = seconds_of(begin);
    span.end = seconds_of(end);
    if (end.event) latest = {end.event, span.end};
    spans.push_back(std::move(span));
  }
  origin_ = latest;  // A GPU reports time differences in fp32, so keep the origin recent.
  lock.lock();
  pending_.insert(pending_.begin(), all.begin(), all.end());
  return spans;
}

}  // namespace ringfuse::comm
