#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/operand.hpp>

namespace ringfuse::kernels {

/// The token ids of an embedding lookup, and the size of the table that they index.
struct Lookup {
  const std::int32_t* ids = nullptr;
  std::int64_t tokens = 0;
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;

  RINGFUSE_FORMULA bool has_row(std::int64_t token) const { return ids[token] >= 0 && ids[token] < vocabulary; }
};

/// out[t] = table[ids[t]] + positions[t % length]. An id out of range gives a row of NaN.
struct Embedding {
  Lookup lookup;
  Operand table;
  Operand out;
  Operand positions{};  ///< Optional.
  std::int64_t length = 1;
};

/// Adds upstream[t] to table_gradient[ids[t]], in an order that never varies.
struct EmbeddingGradient {
  Lookup lookup;
  Operand upstream;
  float* table_gradient = nullptr;
};

using EmbeddingKernels = List<Embedding, EmbeddingGradient>;

}  // namespace ringfuse::kernels
