#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

/// A sample of a WebDataset shard: an image and a label whose names agree but for their endings.
struct ShardSample {
  std::int64_t offset = 0;  ///< The image's offset in the shard.
  std::int32_t size = 0;
  std::string label;
  std::string name{};  ///< The image's entry; only from `list_shard_images`.

  static auto fields(auto& self) { return std::tie(self.offset, self.size, self.label, self.name); }
};

/// Lists a shard's samples. It reads the tar headers and the labels, and seeks over the images. Throws InputError.
std::vector<ShardSample> index_shard(const io::FileRange& shard, bool skips_corrupt);

/// Lists all of a shard's images, with or without labels. Throws InputError.
std::vector<ShardSample> list_shard_images(const io::FileRange& shard, bool skips_corrupt);

/// Locates the image at `offset`, as in "train-000.tar: entry 0017.jpg". It scans the shard, so that no names need be
/// kept in memory.
std::string location_in_shard(const io::FileRange& shard, std::int64_t offset);

}  // namespace ringfuse::data
