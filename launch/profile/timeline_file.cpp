#include <fmt/format.h>

#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/profile/timeline_file.hpp>

namespace ringfuse::launch {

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
  if (timeline_) {
    timeline_->flush(/*waits=*/false);
  } else {
    timeline_.emplace(engine_, file_ ? &*file_ : nullptr);
  }
  engine_.timeline().set_step(step);
}

void TimelineFile::finish() {
  if (!timeline_) return;
  engine_.timeline().stop();
  timeline_->flush(/*waits=*/true);
  timeline_.reset();
}

}  // namespace ringfuse::launch
