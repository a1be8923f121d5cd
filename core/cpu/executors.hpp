#pragma once

#include <array>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/cpu/general_executors.hpp>
#include <ringfuse/core/cpu/norm_executors.hpp>
#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/cpu/window_executors.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/memory_pool.hpp>

// The CPU's implementation of every kernel but GEMM and convolution. No result depends on the number of threads.

namespace ringfuse::cpu {

/// Values are widened this many at a time, so that a few operands fit in the first-level cache.
inline constexpr std::int64_t tile_size = 512;
struct alignas(64) Tile : std::array<float, tile_size> {};

template <class Formula>
void execute(const Team& team, const kernels::Unary<Formula>& map) {
  team.parallel_for(map.count, 1, [&](Range part) {
    const Formula formula = map.formula;
    Tile buffer;
    for_each_piece(part, tile_size, [&](Range tile) {
      const float* in = read_floats(team.simd, map.in + tile.begin, buffer.data(), tile.size);
      float* out = place_for(map.out + tile.begin, buffer.data());
#pragma omp simd
      for (std::int64_t i = 0; i < tile.size; ++i) out[i] = formula(in[i]);
      write_floats(team.simd, out, map.out + tile.begin, tile.size);
    });
  });
}

template <class Formula>
void execute(const Team& team, const kernels::Binary<Formula>& map) {
  team.parallel_for(map.count, 1, [&](Range part) {
    const Formula formula = map.formula;
    Tile buffer;
    Tile second_buffer;
    for_each_piece(part, tile_size, [&](Range tile) {
      const float* first = read_floats(team.simd, map.first + tile.begin, buffer.data(), tile.size);
      const float* second = read_floats(team.simd, map.second + tile.begin, second_buffer.data(), tile.size);
      float* out = place_for(map.out + tile.begin, buffer.data());
#pragma omp simd
      for (std::int64_t i = 0; i < tile.size; ++i) out[i] = formula(first[i], second[i]);
      write_floats(team.simd, out, map.out + tile.begin, tile.size);
    });
  });
}

/// To or from fp32, a conversion needs no tile in between.
inline void execute(const Team& team, const kernels::Convert& map) {
  if (map.in.type != DType::fp32 && map.out.type != DType::fp32) return execute<kernels::Identity>(team, map);
  team.parallel_for(map.count, 1, [&](Range part) {
    const Operand out = map.out + part.begin;
    write_floats(team.simd, read_floats(team.simd, map.in + part.begin, place_for(out, nullptr), part.size), out,
                 part.size);
  });
}

template <class Formula>
void execute(const Team& /*team*/, const kernels::ForEach<Formula>& each) {
  for (std::int64_t index = 0; index < each.count; ++index) each.formula(index);
}

/// update.cpp instantiates it for each rule.
template <class Rule>
void execute(const Team& team, const kernels::Update<Rule>& update);

void execute(const Team& team, const kernels::Dropout& dropout);
void execute(const Team& team, const kernels::Normalize& given);
void execute(const Team& team, const kernels::Repack& repack);
void execute(const Team& team, const kernels::ColumnSum& sum);
void execute(const Team& team, const kernels::Transpose& transpose);
void execute(const Team& team, const kernels::SwiGlu& swiglu);
void execute(const Team& team, const kernels::SwiGluGradient& gradient);
void execute(const Team& team, const kernels::RotaryAngles& angles);
void execute(const Team& team, const kernels::Rotary& given);
void execute(const Team& team, const kernels::Embedding& embedding);
void execute(const Team& team, const kernels::EmbeddingGradient& gradient);
void execute(const Team& team, const kernels::Attention& attention);
void execute(const Team& team, const kernels::AttentionGradient& gradient);
void execute(const Team& team, const kernels::CacheAppend& append);
void execute(const Team& team, const kernels::CachedAttention& attention);
void execute(const Team& team, const kernels::CrossEntropy& loss);
void execute(const Team& team, const kernels::CrossEntropyGradient& loss);
void execute(const Team& team, const kernels::SegmentSquares& squares);
void execute(const Team& team, const kernels::SegmentChecksums& checksums);
void execute(const Team& team, const kernels::SegmentRanges& ranges);
void execute(const Team& team, const kernels::DecideStep& decision);

/// Whether the matrices are so small that the cost of each GEMM call would outweigh them. Only then does `execute`
/// take the batch.
bool has_small_matrices(const kernels::BatchedGemm& products);
void execute(const Team& team, const kernels::BatchedGemm& products);

void execute(const Team& team, MemoryPool& scratch, const kernels::Lstm& lstm);
void execute(const Team& team, MemoryPool& scratch, const kernels::LstmGradient& gradient);
void execute(const Team& team, MemoryPool& scratch, const kernels::InferenceLinear& linear);

}  // namespace ringfuse::cpu
