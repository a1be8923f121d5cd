#include <algorithm>
#include <cstring>
#include <utility>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/hdf5_rows.hpp>
#include <ringfuse/core/io/hdf5_set.hpp>

namespace ringfuse::io {
namespace {

/// The library takes half a megabyte for each open file.
constexpr std::int64_t max_open_readers = 128;

std::vector<FileRange> unopened_ranges(const std::vector<Hdf5Set::Member>& members) {
  std::vector<FileRange> ranges;
  ranges.reserve(members.size());
  for (const Hdf5Set::Member& each : members) ranges.push_back({nullptr, 0, each.size, each.path});
  return ranges;
}

}  // namespace

Hdf5Set::Hdf5Set(std::vector<Member> members, std::int64_t cache_bytes)
    : members_(std::move(members)),
      plain_files_(unopened_ranges(members_)),
      cache_bytes_(cache_bytes),
      readers_(members_.size()) {
  double bytes = 0;
  for (const Member& member : members_) {
    for (const Hdf5Dataset& each : member.datasets)
      bytes += slab_rows(each) > 1 ? static_cast<double>(each.rows() * each.row_bytes()) : 0;
  }
  fits_cache_ = bytes <= static_cast<double>(cache_bytes);
}

std::int64_t Hdf5Set::slab_rows(const Hdf5Dataset& dataset) {
  return dataset.chunk.empty() ? 1 : std::min(dataset.chunk[0], dataset.rows());
}

std::shared_ptr<Hdf5Reader> Hdf5Set::reader(std::size_t member) {
  std::shared_ptr<Hdf5Reader> closed_outside_the_lock;
  std::unique_lock lock(mutex_);
  if (readers_[member]) return readers_[member];
  lock.unlock();
  const std::string& path = members_[member].path;
  std::shared_ptr<Hdf5Reader> opened = open_hdf5(path);
  if (status_of(path).size != members_[member].size)
    reject(path, "has changed since it was opened. Leave data alone while a job reads it");
  lock.lock();
  if (!readers_[member]) opened_.push_back(member);
  closed_outside_the_lock = std::exchange(readers_[member], opened);
  if (std::ssize(opened_) > std::min(max_open_readers, max_open_files() / 16)) {
    closed_outside_the_lock = std::exchange(readers_[opened_.front()], nullptr);
    opened_.pop_front();
  }
  return opened;
}

/// All threads that need a slab decode its chunks together.
std::shared_ptr<const Hdf5Set::Slab> Hdf5Set::slab(std::size_t member, std::size_t dataset, Range rows) {
  const Hdf5Dataset& source = members_[member].datasets[dataset];
  const SlabKey key{member, dataset, rows.begin};
  std::unique_lock lock(mutex_);
  if (!slabs_.contains(key)) {
    const std::int64_t bytes = rows.size * source.row_bytes();
    for (; !slab_order_.empty() && cached_bytes_ + bytes > cache_bytes_; slab_order_.pop_front())
      cached_bytes_ -= slabs_.extract(slab_order_.front()).mapped()->bytes;
    slabs_[key] = std::make_shared<Slab>(
        Slab{std::unique_ptr<std::byte[]>(new std::byte[bytes]), bytes, count_parts(source, rows)});
    slab_order_.push_back(key);
    cached_bytes_ += bytes;
  }
  const std::shared_ptr<Slab> found = slabs_.at(key);
  while (found->started < found->parts && !found->failure) {
    const std::int64_t part = found->started++;
    std::exception_ptr failure;
    lock.unlock();
    try {
      read_part(*reader(member), source, rows, part, std::span(found->values.get(), found->bytes));
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) found->failure = failure;
    if (++found->finished == found->parts || failure) slab_finished_.notify_all();
  }
  slab_finished_.wait(lock, [&] { return found->finished == found->parts || found->failure; });
  if (found->failure) std::rethrow_exception(found->failure);
  return found;
}

void Hdf5Set::read(std::size_t member, std::size_t dataset, Range rows, std::span<std::byte> out) {
  const Hdf5Dataset& source = members_[member].datasets[dataset];
  const std::int64_t row_bytes = source.row_bytes();
  if (source.address >= 0) return plain_files_.at(member).read(source.address + rows.begin * row_bytes, out);
  // Without filters, a part of a chunk can be read by itself.
  const std::int64_t span = slab_rows(source);
  if (span == 1 || rows.size == source.rows() || (source.filters.empty() && !fits_cache_))
    return read_rows(*reader(member), source, rows, out);
  for (std::int64_t row = rows.begin; row < rows.end();) {
    const std::int64_t first = row / span * span;
    const Range all{first, std::min(span, source.rows() - first)};
    const std::int64_t end = std::min(all.end(), rows.end());
    std::memcpy(&out[(row - rows.begin) * row_bytes], &slab(member, dataset, all)->values[(row - first) * row_bytes],
                (end - row) * row_bytes);
    row = end;
  }
}

}  // namespace ringfuse::io
