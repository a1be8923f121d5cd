#include <algorithm>
#include <cmath>

#include <ringfuse/comm/recording/job_timeline.hpp>
#include <ringfuse/core/io/file.hpp>

namespace ringfuse::comm {

ClockOffset clock_offset(std::span<const BarrierTimes> own, std::span<const BarrierTimes> reference) {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  for (std::size_t barrier = 0; barrier < own.size(); ++barrier) {
    least = std::max(least, own[barrier].entered - reference[barrier].left);
    most = std::min(most, own[barrier].left - reference[barrier].entered);
  }
  return {(least + most) / 2, std::abs(most - least) / 2};
}

JobTimeline::JobTimeline(Engine& engine, TraceFile* file, int most_ranks)
    : engine_(engine), file_(file), rank_stride_(static_cast<int>(divide_up(engine.world().size(), most_ranks))) {
  World& world = engine_.world();
  engine_.timeline().start();
  std::vector<BarrierTimes> own(32);
  for (BarrierTimes& times : own) {
    times.entered = steady_seconds();
    world.barrier();
    times.left = steady_seconds();
  }
  std::vector<BarrierTimes> reference = own;
  world.broadcast(std::as_writable_bytes(std::span(reference)), 0);
  const ClockOffset offset = world.rank() == 0 ? ClockOffset() : clock_offset(own, reference);
  origin_ = reference.front().entered + offset.seconds;

  const std::vector<ClockOffset> offsets = world.all_gather(offset);
  if (file_ == nullptr) return;
  std::string labels;
  for (int rank = 0; rank < world.size(); rank += rank_stride_)
    labels += trace_labels(rank, world.name_of(rank), offsets[rank].uncertainty, engine_.gpu() != nullptr);
  file_->begin(labels);
}

void JobTimeline::flush(bool waits) {
  World& world = engine_.world();
  std::string own;
  {
    const Activity::Scope waiting = world.activity().wait_for_device();
    for (const Timeline::Span& span : engine_.timeline().take(waits))
      own += trace_events(span, world.rank(), origin_, waits_);
  }
  if (world.rank() % rank_stride_ != 0) own.clear();
  own.resize(std::ranges::max(world.all_gather(own.size())), '\0');
  std::string all(io::Bytes{nullptr, world.gather(std::as_bytes(std::span(own)), 0)}.text());
  std::erase(all, '\0');
  if (file_ != nullptr) file_->append(all);
}

}  // namespace ringfuse::comm
