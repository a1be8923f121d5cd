#pragma once

#include <algorithm>
#include <cstdint>

#include <ringfuse/core/cpu/small_product.hpp>
#include <ringfuse/core/kernels/matrix.hpp>

namespace ringfuse::cpu {

/// How threads share a product. Each takes a rectangle of the output, and a slice of the sums' terms.
class ThreadGrid {
 public:
  /// Among the grids whose threads get enough work, it is the one with the least for each to multiply and to pack.
  ThreadGrid(int max_threads, const kernels::Gemm& gemm) : m_(gemm.m), n_(gemm.n) {
    constexpr double products_worth_a_thread = 1 << 18;
    const double products = static_cast<double>(m_ * n_) * static_cast<double>(gemm.k);
    const auto threads =
        static_cast<std::int64_t>(std::clamp<double>(products / products_worth_a_thread, 1, max_threads));
    // Only a weight's gradient has long sums and a small output. Slicing its sums changes their rounding.
    const bool may_slice = gemm.transpose_a && gemm.out.type == DType::fp32 && !gemm.bias &&
                           gemm.activation == kernels::Gemm::Activation::none;
    const std::int64_t max_slices =
        may_slice ? std::clamp<std::int64_t>(gemm.k / (2 * std::max(m_, n_) + 128), 1, threads) : 1;
    std::int64_t least = cost(1, 1, gemm.k);
    for (std::int64_t slices = 1; slices <= max_slices; ++slices) {
      for (std::int64_t down = 1; down * slices <= threads; ++down) {
        const std::int64_t across = threads / slices / down;
        // Writing a slice's sums and adding them up costs about as much as 32 more terms.
        const std::int64_t own = cost(down, across, divide_up(gemm.k, slices) + (slices > 1 ? 32 : 0));
        if (own >= least) continue;
        least = own;
        slices_ = slices;
        down_ = down;
        across_ = across;
      }
    }
  }

  std::int64_t threads() const { return slices_ * down_ * across_; }
  std::int64_t slices() const { return slices_; }
  std::int64_t max_columns() const { return share(n_, column_multiple, across_, 0).size; }

  std::int64_t slice_of(std::int64_t thread) const { return thread / (down_ * across_); }
  Range rows_of(std::int64_t thread) const { return share(m_, strip_rows, down_, thread / across_ % down_); }
  Range columns_of(std::int64_t thread) const { return share(n_, column_multiple, across_, thread % across_); }

 private:
  static Range share(std::int64_t size, std::int64_t multiple, std::int64_t parts, std::int64_t index) {
    const Range units = even_part({0, divide_up(size, multiple)}, parts, index);
    const std::int64_t begin = std::min(size, units.begin * multiple);
    return {begin, std::min(size, units.end() * multiple) - begin};
  }

  /// In multiply-adds. Reading a value of `a` takes about as long as 8, and packing one of `b` as 16.
  std::int64_t cost(std::int64_t down, std::int64_t across, std::int64_t terms) const {
    const std::int64_t height = share(m_, strip_rows, down, 0).size;
    const std::int64_t width = round_up(share(n_, column_multiple, across, 0).size, column_multiple);
    return (height * width + 8 * height + 16 * width) * terms;
  }

  std::int64_t m_;
  std::int64_t n_;
  std::int64_t slices_ = 1;
  std::int64_t down_ = 1;
  std::int64_t across_ = 1;
};

}  // namespace ringfuse::cpu
