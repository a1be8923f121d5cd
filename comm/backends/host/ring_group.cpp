#include <algorithm>
#include <utility>

#include <ringfuse/comm/backends/host/ring_group.hpp>

namespace ringfuse::comm::host {

RingGroup::RingGroup(Transport& transport, std::vector<int> ranks, const std::vector<int>& weights,
                     const Tuning& tuning)
    : transport_(transport),
      tuning_(tuning),
      ranks_(std::move(ranks)),
      position_(static_cast<int>(std::ranges::find(ranks_, transport.rank()) - ranks_.begin())),
      buffers_(tuning.channels) {
  for (int position = 0; position < size(); ++position) {
    weight_before_.push_back(weight_before_.back() + (weights.empty() ? 1 : weights[position]));
  }
}

std::unique_ptr<Request> RingGroup::send(const std::byte* data, std::int64_t bytes, int to, int tag) const {
  return bytes > 0 ? transport_.send({data, static_cast<std::size_t>(bytes)}, rank_at(to), tag) : nullptr;
}

std::unique_ptr<Request> RingGroup::receive(std::byte* data, std::int64_t bytes, int from, int tag) const {
  return bytes > 0 ? transport_.receive({data, static_cast<std::size_t>(bytes)}, rank_at(from), tag) : nullptr;
}

Task RingGroup::run_segments(std::int64_t count, std::int64_t segment_size, const SegmentTask& run_segment,
                             PipelineProgress& pipeline) {
  std::vector<Task> channels;
  for (int channel = 0; channel < tuning_.channels && channel * segment_size < count; ++channel) {
    channels.push_back(run_channel(channel, count, segment_size, run_segment, pipeline));
  }
  co_await channels;
}

Task RingGroup::run_channel(int channel, std::int64_t count, std::int64_t segment_size, const SegmentTask& run_segment,
                            PipelineProgress& pipeline) {
  buffers_[channel].resize(2 * tuning_.chunk_bytes);
  const Channel own{channel, buffers_[channel].data(), buffers_[channel].data() + tuning_.chunk_bytes};
  for (std::int64_t begin = channel * segment_size; begin < count; begin += tuning_.channels * segment_size) {
    const Range range{begin, std::min(segment_size, count - begin)};
    co_await [&] { return pipeline.available >= range.end(); };
    co_await run_segment(range, own);
    co_await [&] { return pipeline.finished == range.begin; };
    pipeline.finished = range.end();
  }
}

}  // namespace ringfuse::comm::host
