#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/profile/timeline_file.hpp>

namespace ringfuse::launch {

ClockOffset clock_offset(std::span<const BarrierTimes> own, std::span<const BarrierTimes> reference) {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  for (std::size_t barrier = 0; barrier < own.size(); ++barrier) {
    least = std::max(least, own[barrier].entered - reference[barrier].left);
    most = std::min(most, own[barrier].left - reference[barrier].entered);
  }
  return {(least + most) / 2, std::abs(most - least) / 2};
}

TimelineFile::TimelineFile(comm::Engine& engine, const TimelineConfig& options, std::int64_t first_step,
                           std::int64_t last_step)
    : engine_(engine),
      path_(options.path),
      first_(options.first_step.value_or(first_step)),
      last_(options.last_step.value_or(first_ + TimelineConfig::default_steps - 1)) {
  comm::World& world = engine.world();
  world.require_same({{"--timeline-steps", path_.empty() ? "none" : fmt::format("{}-{}", first_, last_)}});
  world.run_and_sync_errors([&] {
    if (path_.empty() || world.rank() != 0) return;
    file_.emplace(path_, "--timeline", print_warning);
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
  std::string labels;
  for (int rank = 0; rank < world.size(); ++rank)
    labels += comm::trace_labels(rank, world.name_of(rank), offsets[rank].uncertainty, engine_.gpu() != nullptr);
  file_->begin(labels);
}

void TimelineFile::flush(bool waits) {
  comm::World& world = engine_.world();
  std::string own;
  {
    const comm::Activity::Scope waiting = world.activity().wait_for_device();
    for (const comm::Timeline::Span& span : engine_.timeline().take(waits))
      own += comm::trace_events(span, world.rank(), origin_, waits_);
  }
  own.resize(std::ranges::max(world.all_gather(own.size())), '\0');
  std::string all(io::Bytes{nullptr, world.gather(std::as_bytes(std::span(own)), 0)}.text());
  std::erase(all, '\0');
  if (file_) file_->append(all);
}

void TimelineFile::finish() {
  if (!std::exchange(is_on_, false)) return;
  engine_.timeline().stop();
  flush(/*waits=*/true);
}

}  // namespace ringfuse::launch
