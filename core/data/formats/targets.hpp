#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/data/formats/labels.hpp>
#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::data {

/// One thread's buffers for reading targets.
struct TargetBuffer {
  std::int64_t read_ahead = 0;  ///< In bytes, for a pass over the samples in their order.
  const void* source = nullptr;
  std::int64_t offset = 0;  ///< Where `stored` begins in `source`.
  std::string stored{};
  std::vector<double> values{};
};

/// Returns a sample's targets in the data's units, with NaN for a missing one. Thread-safe. Throws InputError.
using TargetReader = std::function<std::span<const double>(std::int64_t sample, TargetBuffer& buffer)>;

/// The targets of samples that are stored one after the other.
struct TargetRecords {
  io::FileRange values;
  io::ElementType type;
  std::int64_t stride = 0;            ///< Bytes from one sample's targets to the next one's.
  std::int64_t count = 0;             ///< Targets of a sample.
  std::vector<std::int32_t> order{};  ///< The stored column of each target; empty if they are in order.
};

TargetReader read_targets_from(TargetRecords records, SampleLocator location);

/// The names of targets that have none: "y" for one, and "y0", "y1" and so on for several.
std::vector<std::string> numbered_targets(std::int64_t count);

}  // namespace ringfuse::data
