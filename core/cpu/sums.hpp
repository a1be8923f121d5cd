#pragma once

#include <cstdint>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/elementwise.hpp>

// What products and convolutions do with their fp32 sums.

namespace ringfuse::cpu {

/// oneDNN's own ReLU may turn NaN into zero, and this does not.
inline void add_bias_and_relu(float* values, std::int64_t rows, const float* bias, std::int64_t columns, bool relu) {
  for (std::int64_t row = 0; row < rows; ++row, values += columns) {
#pragma omp simd
    for (std::int64_t i = 0; i < columns; ++i)
      values[i] = relu ? kernels::Relu()(values[i] + bias[i]) : values[i] + bias[i];
  }
}

/// Writes the total of the threads' sums, which lie one after the other. It overwrites the first of them.
inline void add_parts(const Team& team, float* sums, std::int64_t parts, std::int64_t size, Operand total) {
  team.parallel_for(size, parts, [&](Range own) {
    for_each_piece(own, 2048, [&](Range piece) {
      float* first = sums + piece.begin;
      for (std::int64_t part = 1; part < parts; ++part) {
        const float* other = first + part * size;
#pragma omp simd
        for (std::int64_t i = 0; i < piece.size; ++i) first[i] += other[i];
      }
      write_floats(team.simd, first, total + piece.begin, piece.size);
    });
  });
}

}  // namespace ringfuse::cpu
