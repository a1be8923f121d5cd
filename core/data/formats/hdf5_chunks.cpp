#include <algorithm>
#include <future>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/hdf5_chunks.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/hdf5_rows.hpp>

namespace ringfuse::data {
namespace {

using Members = std::vector<io::Hdf5Set::Member>;

/// Unpacking a few samples too many costs less than a copy of all.
bool has_wide_chunks(const io::Hdf5Dataset& dataset) {
  return dataset.holds_numbers() && !dataset.filters.empty() && io::Hdf5Set::slab_rows(dataset) > 4;
}

std::int64_t slab_bytes_of(const io::Hdf5Dataset& dataset) {
  return io::Hdf5Set::slab_rows(dataset) * dataset.row_bytes();
}

/// The datasets with wide chunks, as they would lie in a staging file.
struct WideChunks {
  std::vector<std::vector<std::int64_t>> addresses;  ///< Of each member's datasets; -1 for the others.
  std::int64_t bytes = 0;
  std::int64_t slab_bytes = 0;  ///< What one sample needs, in the worst file.
  std::string path;             ///< These two are of the largest slab.
  io::Hdf5Dataset widest;

  explicit WideChunks(const Members& members) {
    for (const io::Hdf5Set::Member& member : members) {
      std::vector<std::int64_t>& places = addresses.emplace_back();
      std::int64_t slabs = 0;
      for (const io::Hdf5Dataset& each : member.datasets) {
        places.push_back(has_wide_chunks(each) ? bytes : -1);
        if (places.back() < 0) continue;
        // No disk has this much, so the sum only needs to stay in range.
        bytes = std::min(bytes + each.rows() * each.row_bytes(), std::int64_t{1} << 61);
        slabs += slab_bytes_of(each);
        if (path.empty() || slab_bytes_of(each) > slab_bytes_of(widest))
          std::tie(path, widest) = std::tie(member.path, each);
      }
      slab_bytes = std::max(slab_bytes, slabs);
    }
  }

  std::string describe() const {
    return fmt::format("{} is compressed in chunks of {} samples", io::name_dataset(path, widest.name),
                       io::Hdf5Set::slab_rows(widest));
  }

  std::string remedy() const {
    Shape chunk = widest.shape;
    chunk[0] = 1;
    return fmt::format("write one sample in a chunk, as h5repack -l {}:CHUNK={} OLD NEW does", widest.name,
                       fmt::join(chunk, "x"));
  }
};

void read_rows_in_parallel(io::Hdf5Reader& file, const io::Hdf5Dataset& dataset, Range rows, std::span<std::byte> out) {
  const std::int64_t parts = io::count_parts(dataset, rows);
  const std::int64_t threads = std::min(parts, std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 1, 16));
  const auto read_share = [&](std::int64_t first) {
    for (std::int64_t part = first; part < parts; part += threads) io::read_part(file, dataset, rows, part, out);
  };
  std::vector<std::future<void>> others;
  for (std::int64_t thread = 1; thread < threads; ++thread)
    others.push_back(std::async(std::launch::async, read_share, thread));
  read_share(0);
  for (std::future<void>& each : others) each.get();
}

/// A slab that is larger than `max_bytes` takes several passes over its chunks.
void unpack_dataset(io::Hdf5Reader& file, const io::Hdf5Dataset& dataset, std::int64_t max_bytes,
                    StagingFile& staging) {
  const std::int64_t row_bytes = dataset.row_bytes();
  const std::int64_t slab = io::Hdf5Set::slab_rows(dataset);
  const std::int64_t slabs = std::max<std::int64_t>(std::min<std::int64_t>(max_bytes, 16 << 20) / row_bytes / slab, 1);
  const std::int64_t at_once = std::clamp<std::int64_t>(max_bytes / row_bytes, 1, slabs * slab);
  std::string values;
  for (std::int64_t first = 0; first < dataset.rows(); first += at_once) {
    const Range rows{first, std::min(at_once, dataset.rows() - first)};
    values.resize(rows.size * row_bytes);
    read_rows_in_parallel(file, dataset, rows, std::as_writable_bytes(std::span(values)));
    staging.append(values);
  }
}

io::FileRange unpack_wide_chunks(OpenContext& context, const Members& members, const WideChunks& wide,
                                 std::int64_t max_bytes) {
  StagingFile staging(context.group, wide.path);
  if (staging.is_written_here() && staging.room() < wide.bytes) {
    throw InputError(fmt::format(
        "{}, so it needs an unpacked copy of {} MiB on each node, but $TMPDIR has room for {} MiB. Point TMPDIR at a "
        "larger disk, or {}",
        wide.describe(), wide.bytes >> 20, staging.room() >> 20, wide.remedy()));
  }
  for (std::size_t member = 0; member < members.size() && staging.is_written_here(); ++member) {
    const std::unique_ptr<io::Hdf5Reader> file = io::open_hdf5(members[member].path);
    for (const io::Hdf5Dataset& each : members[member].datasets) {
      if (has_wide_chunks(each) && each.row_bytes() > 0) unpack_dataset(*file, each, max_bytes, staging);
    }
  }
  context.notes.push_back(fmt::format("{}, so each node has unpacked {} MiB into $TMPDIR. To avoid that, {}",
                                      wide.describe(), wide.bytes >> 20, wide.remedy()));
  return staging.finish().bytes;
}

}  // namespace

Hdf5Rows open_hdf5_rows(OpenContext& context, std::vector<io::Hdf5Set::Member> members, RowOrder order) {
  const std::int64_t limit = context.options.chunk_cache_mib << 20;
  WideChunks wide(members);
  const std::int64_t needed = order == RowOrder::shuffled     ? wide.bytes
                              : order == RowOrder::sequential ? wide.slab_bytes
                                                              : 0;
  const io::FileRange unpacked = needed > limit ? unpack_wide_chunks(context, members, wide, limit) : io::FileRange();
  // Workers that read in order may be in two slabs at once. Narrow chunks get some room too.
  const std::int64_t cached = unpacked.file ? 0 : order == RowOrder::sequential ? 2 * needed : needed;
  const auto files =
      std::make_shared<io::Hdf5Set>(std::move(members), cached + std::min<std::int64_t>(limit, 32 << 20));
  return {files, [files, unpacked, addresses = std::move(wide.addresses)](std::size_t member, std::size_t dataset,
                                                                          Range rows, std::span<std::byte> out) {
            const std::int64_t address = unpacked.file ? addresses[member][dataset] : -1;
            if (address < 0) return files->read(member, dataset, rows, out);
            unpacked.read(address + rows.begin * (std::ssize(out) / rows.size), out);
          }};
}

}  // namespace ringfuse::data
