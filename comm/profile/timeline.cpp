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

std::optional<Timeline::Moment> Timeline::now(Stream* stream) {
  if (!is_on_) return std::nullopt;
  if (stream == nullptr) return Moment{.seconds = steady_seconds()};
  Moment moment{device_->make_timed_event()};
  stream->record(*moment.event);
  return moment;
}

void Timeline::enter(const char* name) {
  const std::optional<Moment> moment = now(&device_->compute_stream());
  if (!moment) return;
  const std::scoped_lock lock(mutex_);
  if (computing_) pending_.push_back({computing_->span, computing_->begin, *moment});
  computing_ = {{Track::compute, name, step_}, *moment};
}

void Timeline::begin_wait() {
  const std::optional<Moment> moment = now(&device_->compute_stream());
  if (!moment) return;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(*moment);
}

void Timeline::end_wait(std::string_view name, Stream* stream) {
  const std::optional<Moment> moment = now(stream);
  if (!moment) return;
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return;
  pending_.push_back({{Track::bucket_wait, std::string(name), step_}, waiting_.front(), *moment});
  waiting_.pop_front();
}

void Timeline::add_negotiation(std::string_view name, Collective collective, const Moment& begin) {
  const std::optional<Moment> end = now(nullptr);
  if (!end) return;
  const std::scoped_lock lock(mutex_);
  pending_.push_back(
      {{.track = Track::negotiation, .name = std::string(name), .step = step_, .collective = collective}, begin, *end});
}

void Timeline::add_collective(std::string_view name, Collective collective, std::int64_t bytes, const Moment& begin,
                              Stream* stream) {
  const std::optional<Moment> end = now(stream);
  if (!end) return;
  const std::scoped_lock lock(mutex_);
  pending_.push_back(
      {{Track::collective, std::string(name), step_, bytes, stream != nullptr, 0, 0, collective}, begin, *end});
}

double Timeline::seconds_of(const Moment& moment) const {
  return moment.event ? origin_.seconds + moment.event->seconds_since(*origin_.event) : moment.seconds;
}

std::vector<Timeline::Span> Timeline::take(bool waits) {
  std::unique_lock lock(mutex_);
  std::deque<Pending> all = std::exchange(pending_, {});
  lock.unlock();
  const auto has_come = [waits](const Moment& moment) {
    if (waits && moment.event) moment.event->synchronize();
    return waits || !moment.event || moment.event->done();
  };
  std::vector<Span> spans;
  Moment latest = origin_;
  for (; !all.empty() && has_come(all.front().begin) && has_come(all.front().end); all.pop_front()) {
    auto& [span, begin, end] = all.front();
    span.begin = seconds_of(begin);
    span.end = seconds_of(end);
    if (end.event) latest = {end.event, span.end};
    spans.push_back(std::move(span));
  }
  origin_ = latest;  // A GPU gives differences in fp32, so they must stay small.
  lock.lock();
  pending_.insert(pending_.begin(), all.begin(), all.end());
  return spans;
}

}  // namespace ringfuse::comm
