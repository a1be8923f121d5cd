#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include <ringfuse/core/io/hdf5_module/module.hpp>
#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::io {

/// Reads rows at random from the datasets of many files, which it opens on demand. Thread-safe.
///
/// A chunk may span many rows. The chunks beside each other on those rows form a slab, which is decoded once for all of
/// its rows and then cached.
class Hdf5Set {
 public:
  struct Member {
    std::string path;
    std::int64_t size = 0;  ///< As it was when the datasets were described.
    std::vector<Hdf5Dataset> datasets;
  };

  Hdf5Set(std::vector<Member> members, std::int64_t cache_bytes);

  const Member& member(std::size_t index) const { return members_[index]; }
  std::shared_ptr<Hdf5Reader> reader(std::size_t member);

  void read(std::size_t member, std::size_t dataset, Range rows, std::span<std::byte> out);

  /// The rows in a slab; 1 if no chunk has several.
  static std::int64_t slab_rows(const Hdf5Dataset& dataset);

 private:
  struct Slab {
    std::unique_ptr<std::byte[]> values;
    std::int64_t bytes = 0;
    std::int64_t parts = 0;
    std::int64_t started = 0;
    std::int64_t finished = 0;
    std::exception_ptr failure;
  };
  using SlabKey = std::tuple<std::size_t, std::size_t, std::int64_t>;

  std::shared_ptr<const Slab> slab(std::size_t member, std::size_t dataset, Range rows);

  std::vector<Member> members_;
  OpenFiles plain_files_;
  std::int64_t cache_bytes_;
  bool fits_cache_ = false;

  std::mutex mutex_;
  std::condition_variable slab_finished_;
  std::vector<std::shared_ptr<Hdf5Reader>> readers_;
  std::deque<std::size_t> opened_;
  std::map<SlabKey, std::shared_ptr<Slab>> slabs_;
  std::deque<SlabKey> slab_order_;
  std::int64_t cached_bytes_ = 0;
};

}  // namespace ringfuse::io
