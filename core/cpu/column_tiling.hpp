#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

// For kernels that keep statistics for each column of a matrix. A job is a stripe of columns in a band of rows, taken a
// tile at a time. Narrow rows fill a tile several at a time, so each column's statistics are repeated along a tile, and
// every loop is a plain one over its length.

namespace ringfuse::cpu {

class ColumnTiling {
 public:
  ColumnTiling(std::int64_t rows, std::int64_t columns)
      : rows_(rows),
        columns_(columns),
        rows_in_tile_(std::max<std::int64_t>(1, tile_size / std::max<std::int64_t>(columns, 1))),
        band_rows_(rows_in_tile_ * tiles_in_band(divide_up(rows, rows_in_tile_))) {}

  std::int64_t bands() const { return divide_up(rows_, band_rows_); }

  /// Calls `work(band, stripe)`.
  template <class Work>
  void parallel_for(const Team& team, const Work& work) const {
    const std::int64_t stripes = divide_up(columns_, tile_size);
    team.parallel_for(bands() * stripes, std::min(rows_, band_rows_) * std::min(columns_, tile_size), [&](Range jobs) {
      for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
        const std::int64_t left = job % stripes * tile_size;
        work(job / stripes, Range{left, std::min(tile_size, columns_ - left)});
      }
    });
  }

  /// Calls `work(offset, count)`.
  template <class Work>
  void for_each_tile(std::int64_t band, Range stripe, const Work& work) const {
    const std::int64_t top = band * band_rows_;
    for_each_piece({top, std::min(band_rows_, rows_ - top)}, rows_in_tile_,
                   [&](Range rows) { work(rows.begin * columns_ + stripe.begin, rows.size * stripe.size); });
  }

  [[gnu::noinline]] Tile repeat(const float* of_columns, Range stripe) const {
    Tile tile;
    for (std::int64_t row = 0; row < rows_in_tile_; ++row)
      std::copy_n(of_columns + stripe.begin, stripe.size, &tile[row * stripe.size]);
    return tile;
  }

  [[gnu::noinline]] void add_up(const Tile& tile, Range stripe, double* of_columns) const {
    for (std::int64_t row = 0; row < rows_in_tile_; ++row) {
      for (std::int64_t i = 0; i < stripe.size; ++i) of_columns[stripe.begin + i] += tile[row * stripe.size + i];
    }
  }

 private:
  /// An fp32 sum thus has at most 128 terms. The number of bands suits the usual numbers of threads.
  static std::int64_t tiles_in_band(std::int64_t tiles) {
    if (tiles == 0) return 1;
    const std::int64_t fewest = divide_up(tiles, 128);
    const auto power_of_two = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(fewest)));
    return divide_up(tiles, std::min(power_of_two, round_up(fewest, 16)));
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t rows_in_tile_;
  std::int64_t band_rows_;
};

/// Two sums for each column. They are kept for each band, so that their bits do not depend on the thread count.
class ColumnSumPairs {
 public:
  ColumnSumPairs(const ColumnTiling& tiling, std::int64_t columns)
      : tiling_(tiling), columns_(columns), sums_(2 * tiling.bands() * columns) {}

  void set(std::int64_t band, Range stripe, const Tile& first, const Tile& second) {
    tiling_.add_up(first, stripe, &sums_[2 * band * columns_]);
    tiling_.add_up(second, stripe, &sums_[(2 * band + 1) * columns_]);
  }

  /// [2, columns], over all bands.
  std::vector<double> totals() const {
    std::vector<double> totals(2 * columns_);
    for (std::size_t start = 0; start < sums_.size(); start += totals.size()) {
      for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += sums_[start + i];
    }
    return totals;
  }

 private:
  const ColumnTiling& tiling_;
  std::int64_t columns_;
  std::vector<double> sums_;
};

}  // namespace ringfuse::cpu
