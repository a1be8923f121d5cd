#include <algorithm>
#include <memory>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/name_list.hpp>
#include <ringfuse/core/data/formats/shard_index.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::data {
namespace {

/// Only rank 0 can read a pipe, and only once. It broadcasts all of it, so that any rank can read any sample in any
/// epoch.
std::int64_t spool(OpenContext& context, const std::string& pipe, StagingFile& staging) {
  io::Source source;
  if (context.group.rank() == 0) source = io::decompressed(io::open_pipe(pipe, context.options.pipe_timeout), pipe);
  std::int64_t size = 0;
  while (true) {
    const std::string piece = context.group.broadcast(source ? io::read_up_to(source, 4U << 20U) : "", 0);
    if (piece.empty()) return size;
    if (size == 0 && (piece.size() < 512 || piece.compare(257, 5, "ustar") != 0))
      io::reject(pipe, "is a pipe, but carries no tar shards. Save other kinds of data to a file");
    staging.append(piece);
    size += std::ssize(piece);
  }
}

std::int64_t unpack(const std::string& path, StagingFile& staging) {
  if (!staging.is_written_here()) return 0;
  const std::int64_t size =
      staging.append(io::decompressed(io::open_file_range(path).source(), path), max_unpacked_bytes + 1);
  if (size <= max_unpacked_bytes) return size;
  io::reject(path, fmt::format("unpacks to more than {} GiB. Unpack it with gunzip: a plain shard may have any size",
                               max_unpacked_bytes >> 30));
}

/// Returns where each shard can be read. Pipes and gzipped shards are first copied into a staging file.
std::vector<io::FileRange> shard_ranges(OpenContext& context, const Split& split) {
  std::vector<io::FileRange> shards;
  shards.reserve(split.files.size());
  for (const Entry& entry : split.files) shards.push_back({.name = context.path_of(entry)});
  const std::vector<std::int64_t> to_stage = context.group.from_rank_0([&] {
    std::vector<std::int64_t> indices;
    for (std::int64_t index = 0; index < std::ssize(shards); ++index) {
      if (split.kind() == FileKind::pipe || io::is_compressed(io::open_file_range(shards[index].name)))
        indices.push_back(index);
    }
    return indices;
  });
  if (to_stage.empty()) return shards;

  StagingFile staging(context.group, shards[to_stage[0]].name);
  std::vector<std::int64_t> sizes;
  for (const std::int64_t index : to_stage) {
    const std::string& path = shards[index].name;
    sizes.push_back(split.kind() == FileKind::pipe ? spool(context, path, staging) : unpack(path, staging));
  }
  const StagingFile::Contents staged = staging.finish(io::encode(sizes));
  sizes = io::decode<std::vector<std::int64_t>>(staged.metadata);
  if (split.kind() != FileKind::pipe && staged.bytes.size > (1 << 30)) {
    context.warnings.push_back(fmt::format(
        "each node has unpacked {} GiB of shards. Uncompressed shards need no such copy", staged.bytes.size >> 30));
  }
  std::int64_t offset = 0;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    io::FileRange& shard = shards[to_stage[index]];
    shard = {staged.bytes.file, std::exchange(offset, offset + sizes[index]), sizes[index], shard.name};
  }
  return shards;
}

struct ImageEntry {
  std::int64_t offset = 0;
  std::int32_t size = 0;
  std::uint32_t shard = 0;
};

}  // namespace

Samples open_shards(OpenContext& context, const Split& split) {
  const auto shards = std::make_shared<io::OpenFiles>(shard_ranges(context, split));
  const auto images = std::make_shared<std::deque<ImageEntry>>();
  const SampleLocator location = [shards, images](std::int64_t sample) {
    const ImageEntry& at = (*images)[sample];
    return location_in_shard(shards->at(at.shard), at.offset);
  };

  // The ranks index a shard each, in rounds.
  RankGroup& group = context.group;
  const bool predicts = context.options.is_for_prediction;
  const auto list = predicts ? list_shard_images : index_shard;
  const auto names = std::make_shared<NameList>();
  TextLabels labels;
  io::Fingerprint sizes;
  std::string own;
  for (std::uint32_t shard = 0; shard < split.files.size(); ++shard) {
    const auto root = static_cast<int>(shard % group.size());
    if (root == 0 && shard + group.rank() < split.files.size())
      own = io::encode(list(shards->at(shard + group.rank()), context.options.skips_corrupt));
    const std::string index = group.broadcast(root == group.rank() ? std::exchange(own, {}) : "", root);
    for (const ShardSample& sample : io::decode<std::vector<ShardSample>>(index)) {
      images->push_back({sample.offset, sample.size, shard});
      if (predicts) {
        names->add(sample.name, context.options.path);
      } else {
        labels.add(sample.label, location);
      }
      sizes.add(std::as_bytes(std::span(&sample.size, 1)));
    }
  }
  if (images->empty()) {
    io::reject(context.path_of(split.files[0]).string(),
               predicts ? "has no JPEG or PNG entries. Pack the images into it"
                        : "has no samples. Give each a JPEG or PNG and a .cls entry, as in 0017.jpg and 0017.cls");
  }
  const auto open = [shards, images](std::int64_t sample) {
    const ImageEntry& at = (*images)[sample];
    return shards->at(at.shard).slice(at.offset, at.size);
  };
  Samples samples{
      .format = "WebDataset",
      .storage = Samples::Storage::image_files,
      .labels = std::move(labels).finish(location),
      .read = [open](std::int64_t sample, Buffer& scratch) { return read_image_file(open(sample), scratch); },
      .location = location,
      .label_location = location,
      .index_fingerprint = sizes.text(),
      .open = open};
  if (!predicts) return samples;
  samples.unlabelled_count = names->size();
  samples.file_name = [names](std::int64_t sample) { return std::string(names->at(sample)); };
  return samples;
}

}  // namespace ringfuse::data
