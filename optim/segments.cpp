#include <algorithm>
#include <span>

#include <ringfuse/optim/segments.hpp>

namespace ringfuse::optim {

Range SegmentTable::add(Range elements, std::size_t tensor, bool decays) {
  const std::int64_t first = std::ssize(segments_);
  for (std::int64_t start = elements.begin; start < elements.end(); start += kernels::Segment::max_count) {
    segments_.push_back(
        {.offset = start,
         .count = static_cast<std::int32_t>(std::min(kernels::Segment::max_count, elements.end() - start)),
         .tensor = static_cast<std::int32_t>(tensor),
         .decays = decays});
  }
  return {first, std::ssize(segments_) - first};
}

Tensor SegmentTable::upload(Device& device) const {
  const kernels::Segment empty{};
  const std::span<const kernels::Segment> all = segments_.empty() ? std::span(&empty, 1) : std::span(segments_);
  return Tensor::from_bytes(device, {std::ssize(all), sizeof(kernels::Segment)}, DType::uint8, std::as_bytes(all));
}

}  // namespace ringfuse::optim
