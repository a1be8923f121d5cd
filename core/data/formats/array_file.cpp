#include <algorithm>
#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/array_file.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// Transposes [outer, slices, run] to [slices, outer, run], in tiles that keep both the reads and the writes large.
io::FileRange transpose(RankGroup& group, const io::FileRange& values, std::int64_t outer, std::int64_t slices) {
  const std::int64_t run = values.size / outer / slices;
  const std::int64_t tile = std::max<std::int64_t>(1, (16 << 20) / run);
  const std::int64_t across = std::min(slices, std::max<std::int64_t>(std::llround(std::sqrt(tile)), tile / outer));
  const std::int64_t down = std::clamp<std::int64_t>(tile / across, 1, outer);
  StagingFile staging(group, values.name);
  for (std::int64_t top = 0; top < outer && staging.is_written_here(); top += down) {
    for (std::int64_t left = 0; left < slices; left += across) {
      const std::int64_t rows = std::min(down, outer - top);
      const std::int64_t columns = std::min(across, slices - left);
      const bool is_one_piece = columns == slices;
      std::string runs = is_one_piece ? values.text(top * slices * run, rows * slices * run) : "";
      for (std::int64_t row = top; row < top + rows && !is_one_piece; ++row)
        runs += values.text((row * slices + left) * run, columns * run);
      std::string turned(runs.size(), 0);
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < columns; ++column)
          std::memcpy(&turned[(column * rows + row) * run], &runs[(row * columns + column) * run], run);
      }
      const std::int64_t at_once = rows == outer ? columns : 1;
      for (std::int64_t column = 0; column < columns; column += at_once) {
        staging.write_at(((left + column) * outer + top) * run,
                         std::string_view(turned).substr(column * rows * run, at_once * rows * run));
      }
    }
  }
  return staging.finish().bytes;
}

}  // namespace

ArrayFile::ArrayFile(const OpenContext& context, const Entry& entry)
    : file_(io::open_file_range(context.path_of(entry))) {
  if (!entry.member.empty()) find_member(entry.member);
  const bool is_deflated = archive_ && !unchecked_;
  const bool is_compressed = is_deflated || io::is_gzip(file_.text(0, 2));
  io::Source source = is_deflated ? archive_->contents() : io::decompressed(file_.source(), name());
  const std::string start = io::read_up_to(source, npy_magic.size());
  source = io::with_prefix(start, source);
  const bool is_called_npy = !entry.member.empty() || io::lower_case(entry.path).find(".npy") != std::string::npos;
  is_idx_ = start != npy_magic && !is_called_npy;
  header_ = is_idx_ ? io::read_idx_header(source, name()) : io::read_npy_header(source, name());

  const std::int64_t bytes = header_.value_bytes();
  if (!is_compressed) {
    const std::int64_t found = file_.size - header_.length;
    if (found != bytes) reject_size(std::to_string(found / header_.type.bytes), found < bytes);
    return;
  }
  if (bytes / io::best_deflate_ratio > file_.size) reject_size("far fewer", true);
  if (bytes > max_unpacked_bytes) {
    io::reject(name(),
               fmt::format("unpacks to {} bytes, more than the limit of {} GiB. Unpack it with {}: a plain file "
                           "may have any size",
                           bytes, max_unpacked_bytes >> 30, archive_ ? "unzip" : "gunzip"));
  }
  compressed_values_ = source;
}

void ArrayFile::find_member(const std::string& member) {
  io::Archive& archive = archive_.emplace(file_, io::Archive::Kind::zip);
  std::optional<io::Archive::Entry> found = archive.next();
  while (found && found->name != member + ".npy") found = archive.next();
  if (!found) io::reject(name(), fmt::format("has no array {}. Give all ranks the same data", member));
  file_.name += ":" + member;
  // numpy.savez does not compress, so its arrays can be read in place.
  if (found->size > file_.size - found->offset || file_.text(found->offset, npy_magic.size()) != npy_magic) return;
  file_ = file_.slice(found->offset, found->size);
  unchecked_ = archive.contents();
}

void ArrayFile::reject_size(std::string_view found, bool is_too_short) const {
  io::reject_damaged(name(), fmt::format("is {}: its header announces {} values, but it holds {}",
                                         is_too_short ? "truncated" : "too long", to_string(header_.shape), found));
}

io::FileRange ArrayFile::unpack(RankGroup& group) {
  const std::int64_t bytes = header_.value_bytes();
  if (unchecked_) {
    group.from_rank_0([&] {
      while (!io::read_up_to(unchecked_, 1 << 20).empty()) continue;  // The library compares the CRC at the end.
      return true;
    });
  }
  if (!compressed_values_) return file_.slice(header_.length, bytes);
  StagingFile staging(group, name());
  // One byte more, to notice excess data and to reach the checksum.
  const std::int64_t found = staging.append(compressed_values_, bytes + 1);
  if (staging.is_written_here() && found != bytes)
    reject_size(found > bytes ? "more" : std::to_string(found / header_.type.bytes), found < bytes);
  return staging.finish().bytes;
}

io::FileRange ArrayFile::slices(RankGroup& group, std::size_t axis) {
  const Shape& shape = header_.shape;
  const auto sliced = shape.begin() + static_cast<std::ptrdiff_t>(axis);
  const std::int64_t outer =
      element_count(header_.is_fortran_order ? Shape(sliced + 1, shape.end()) : Shape(shape.begin(), sliced));
  const io::FileRange values = unpack(group);
  return outer == 1 || *sliced == 1 ? values : transpose(group, values, outer, *sliced);
}

}  // namespace ringfuse::data
