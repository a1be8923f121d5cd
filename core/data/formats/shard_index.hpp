#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/extent.hpp>

namespace ringfuse::data {

/// A sample of a WebDataset shard: an image and a label whose names agree but for their endings.
struct ShardSample {
  std::int64_t offset = 0;  ///< Of its image.
  std::int32_t size = 0;
  std::string label;

  static auto fields(auto& self) { return std::tie(self.offset, self.size, self.label); }
};

/// Reads the headers and the labels, and seeks over the rest. Throws InputError.
std::vector<ShardSample> index_shard(const io::Extent& shard, bool skips_corrupt);

/// As in "train-000.tar: entry 0017.jpg". It searches the shard, so no names need be kept.
std::string place_in_shard(const io::Extent& shard, std::int64_t offset);

}  // namespace ringfuse::data
