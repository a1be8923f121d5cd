#include <algorithm>
#include <cmath>
#include <memory>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/targets.hpp>

namespace ringfuse::data {

TargetReader read_targets_from(TargetRecords records, SampleLocator location) {
  return [from = std::make_shared<const TargetRecords>(std::move(records)), location = std::move(location)](
             std::int64_t sample, TargetBuffer& buffer) {
    const std::int64_t begin = sample * from->stride;
    const std::int64_t bytes = from->count * from->type.bytes;
    if (buffer.source != from.get() || begin < buffer.offset ||
        begin + bytes > buffer.offset + std::ssize(buffer.stored)) {
      const std::int64_t ahead = 16 * from->stride <= buffer.read_ahead ? buffer.read_ahead : 0;
      buffer.stored.resize(std::max(bytes, std::min(ahead, from->values.size - begin)));
      from->values.read(begin, std::as_writable_bytes(std::span(buffer.stored)));
      buffer.source = from.get();
      buffer.offset = begin;
    }
    const auto* row = reinterpret_cast<const std::byte*>(&buffer.stored[begin - buffer.offset]);
    buffer.values.resize(from->count);
    for (std::int64_t target = 0; target < from->count; ++target) {
      const std::int64_t column = from->order.empty() ? target : from->order[target];
      buffer.values[target] = from->type.number_at(row + column * from->type.bytes);
      if (std::isinf(buffer.values[target])) {
        io::reject(location(sample),
                   fmt::format("has infinity in column {}. Correct it, or write NaN for a missing target", column));
      }
    }
    return std::span<const double>(buffer.values);
  };
}

std::vector<std::string> numbered_targets(std::int64_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (std::int64_t target = 0; target < count; ++target)
    names.push_back(count == 1 ? "y" : fmt::format("y{}", target));
  return names;
}

}  // namespace ringfuse::data
