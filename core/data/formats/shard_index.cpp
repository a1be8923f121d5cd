#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <ringfuse/core/data/discovery/file_names.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/formats/shard_index.hpp>
#include <ringfuse/core/io/archive.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

std::string location_of(const io::FileRange& shard, const std::string& entry) {
  return fmt::format("{}: entry {}", shard.name, entry);
}

/// An image without its label so far, or a label without its image.
struct Unpaired {
  std::size_t sample = 0;
  std::string entry;
  bool is_image = false;
};

using UnpairedEntries = std::map<std::string, Unpaired>;  ///< Keyed by the name without its last ending.

[[noreturn]] void reject_unpaired(const io::FileRange& shard, const Unpaired& single, bool any_is_whole) {
  io::reject(location_of(shard, single.entry),
             !single.is_image ? "has no JPEG or PNG of the same name. Add one, or leave it out"
             : any_is_whole   ? "has no .cls entry of its own. Give each sample one image and one label"
                              : "has no .cls entry with its label. Add one for each image; if this is an archive of "
                                "class folders, unpack it");
}

/// WebDataset's key ends at the first dot, as in 17.input.jpg with 17.output.cls. Numbers after it tell samples apart.
void join_by_key(const io::FileRange& shard, const UnpairedEntries& unpaired, std::vector<ShardSample>& samples) {
  std::map<std::string, std::vector<const Unpaired*>> of_key;
  for (const auto& [stem, single] : unpaired) {
    const std::size_t dot = stem.find('.', stem.rfind('/') + 1);
    of_key[stem.substr(0, stem.find_first_of("0123456789", dot) == std::string::npos ? dot : stem.size())].push_back(
        &single);
  }
  std::vector<bool> is_merged(samples.size());
  for (const auto& [key, both] : of_key) {
    if (both.size() != 2 || both[0]->is_image == both[1]->is_image)
      reject_unpaired(shard, *both.back(), unpaired.size() < samples.size());
    const Unpaired& image = *both[both[0]->is_image ? 0 : 1];
    const Unpaired& label = *both[both[0]->is_image ? 1 : 0];
    const auto [first, second] = std::minmax(image.sample, label.sample);
    samples[first] = {samples[image.sample].offset, samples[image.sample].size, samples[label.sample].label};
    is_merged[second] = true;
  }
  std::erase_if(samples, [&](const ShardSample& sample) { return is_merged[&sample - samples.data()]; });
}

/// Without the blocks of zeros that end an archive, one that was cut between two entries would pass for whole.
void check_end(const io::FileRange& shard) {
  constexpr std::int64_t block = 512;
  if (shard.size >= block && shard.text(shard.size - block, block) == std::string(block, 0)) return;
  io::reject_damaged(shard.name, shard.size == 0 ? "is empty" : "is truncated: the end of the archive is missing");
}

/// An entry that is an image or a label.
struct SamplePart {
  std::size_t dot = 0;  ///< Where its ending begins.
  bool is_label = false;
};

/// Returns nothing for any other entry, and for a label unless `reads_labels`.
std::optional<SamplePart> part_of_sample(const io::FileRange& shard, const io::Archive::Entry& entry,
                                         bool skips_corrupt, bool reads_labels) {
  const std::size_t base = entry.name.rfind('/') + 1;
  const std::string lower = io::lower_case(entry.name);
  const std::size_t dot = lower.rfind('.', lower.size() - (lower.ends_with(".cls.txt") ? 5 : 0));
  if (dot == std::string::npos || dot < base || is_junk_file(std::string_view(entry.name).substr(base)))
    return std::nullopt;
  const FileKind kind = kind_of_file(entry.name.substr(dot));
  const bool is_label =
      reads_labels && io::is_among(lower.substr(dot), {".cls", ".cls2", ".class", ".label", ".cls.txt"});
  if (!is_label && kind != FileKind::image && kind != FileKind::other_image) return std::nullopt;

  const auto reject = [&](std::string_view problem) { io::reject(location_of(shard, entry.name), problem); };
  if (kind == FileKind::other_image && !skips_corrupt)
    reject("is neither JPEG nor PNG. Convert it, or pass --skip-corrupt to leave such images out");
  if (entry.is_link) reject("is a link or sparse. Pack the shard with tar --dereference --hard-dereference");
  if (entry.size > (is_label ? 256 : max_image_file_bytes))
    reject(is_label ? "has more than 256 bytes. Write only the class into it" : "has more than 256 MiB. Scale it down");
  return SamplePart{dot, is_label};
}

}  // namespace

std::vector<ShardSample> list_shard_images(const io::FileRange& shard, bool skips_corrupt) {
  if (shard.size == 0) check_end(shard);
  std::vector<ShardSample> samples;
  io::Archive archive(shard, io::Archive::Kind::tar);
  while (const auto entry = archive.next()) {
    if (part_of_sample(shard, *entry, skips_corrupt, /*reads_labels=*/false))
      samples.push_back({entry->offset, static_cast<std::int32_t>(entry->size), "", entry->name});
  }
  check_end(shard);
  return samples;
}

std::vector<ShardSample> index_shard(const io::FileRange& shard, bool skips_corrupt) {
  if (shard.size == 0) check_end(shard);
  std::vector<ShardSample> samples;
  UnpairedEntries unpaired;
  io::Archive archive(shard, io::Archive::Kind::tar);
  while (const auto entry = archive.next()) {
    const std::optional<SamplePart> part = part_of_sample(shard, *entry, skips_corrupt, /*reads_labels=*/true);
    if (!part) continue;
    const auto [dot, is_label] = *part;
    const auto [single, is_new] =
        unpaired.try_emplace(entry->name.substr(0, dot), Unpaired{samples.size(), entry->name, !is_label});
    if (is_new) samples.emplace_back();
    ShardSample& sample = samples[single->second.sample];
    if (!is_new && single->second.is_image != is_label)
      io::reject(
          location_of(shard, entry->name),
          fmt::format("is in one sample with {}. Give each sample one image and one label", single->second.entry));
    if (is_label) {
      sample.label = shard.text(entry->offset, entry->size);
    } else {
      sample.offset = entry->offset;
      sample.size = static_cast<std::int32_t>(entry->size);
    }
    if (!is_new) unpaired.erase(single);
  }
  check_end(shard);
  join_by_key(shard, unpaired, samples);
  return samples;
}

std::string location_in_shard(const io::FileRange& shard, std::int64_t offset) {
  io::Archive archive(shard, io::Archive::Kind::tar);
  while (const auto entry = archive.next()) {
    if (entry->offset == offset) return location_of(shard, entry->name);
  }
  return fmt::format("{}: the entry at byte {}", shard.name, offset);
}

}  // namespace ringfuse::data
