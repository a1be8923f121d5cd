#include <string>
#include <utility>

#include <ringfuse/comm/c/tracer.hpp>

namespace ringfuse::comm::c {

Tracer::Tracer(Engine& engine, TraceFile file, bool may_have_gpu, bool marks_cycles)
    : engine_(engine), file_(std::move(file)), marks_cycles_(marks_cycles) {
  const int rank = engine.world().rank();
  file_.begin(trace_labels(rank, engine.world().name_of(rank), 0, may_have_gpu) + trace_anchor(rank, origin_));
  engine.timeline().start();
  ticker_.emplace([this](double /*elapsed*/) {
    flush(/*waits=*/false);
    return 0.5;
  });
}

Tracer::~Tracer() {
  ticker_.reset();
  engine_.timeline().stop();
  flush(/*waits=*/true);
}

void Tracer::flush(bool waits) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    const int rank = engine_.world().rank();
    std::string events;
    for (const Timeline::Span& span : engine_.timeline().take(waits)) {
      events += trace_events(span, rank, origin_, waits_);
      if (marks_cycles_ && span.track == Timeline::Track::collective) events += trace_cycle_mark(span, rank, origin_);
    }
    if (!events.empty()) file_.append(events);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the engine reports a device that has failed.
  }
}

}  // namespace ringfuse::comm::c
