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
      buffers_(tuning.lanes) {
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

Task RingGroup::run_laps(std::int64_t count, std::int64_t lap_size, const Lap& lap, Flow& flow) {
  std::vector<Task> lanes;
  for (int lane = 0; lane < tuning_.lanes && lane * lap_size < count; ++lane) {
    lanes.push_back(run_lane(lane, count, lap_size, lap, flow));
  }
  co_await lanes;
}

Task RingGroup::run_lane(int lane, std::int64_t count, std::int64_t lap_size, const Lap& lap, Flow& flow) {
  buffers_[lane].resize(2 * tuning_.chunk_bytes);
  const Lane own{lane, buffers_[lane].data(), buffers_[lane].data() + tuning_.chunk_bytes};
  for (std::int64_t begin = lane * lap_size; begin < count; begin += tuning_.lanes * lap_size) {
    const Range range{begin, std::min(lap_size, count - begin)};
    co_await [&] { return flow.available >= range.end(); };
    co_await lap(range, own);
    co_await [&] { return flow.finished == range.begin; };
    flow.finished = range.end();
  }
}

}  // namespace ringfuse::comm::host
