#include <cmath>
#include <cstring>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

/// Each line is one (outer, along) of the result.
template <class Bits>
[[gnu::noinline]] void gather_lines(const kernels::Gather gather, Range lines) {
  const kernels::Indices& indices = gather.indices;
  const std::int64_t inner = indices.sizes.inner;
  const auto invalid = static_cast<Bits>(gather.invalid_bits());
  const auto* table = static_cast<const Bits*>(gather.table.data);
  const bool takes_whole_rows = indices.strides.inner == 0 && gather.strides.inner == 1;
  for (std::int64_t line = lines.begin; line < lines.end(); ++line) {
    const std::int64_t o = line / indices.sizes.along;
    const std::int64_t a = line % indices.sizes.along;
    Bits* out = static_cast<Bits*>(gather.out.data) + line * inner;
    if (takes_whole_rows && indices.has(indices.at(o, a, 0))) {
      std::memcpy(out, table + gather.strides.offset(o, indices.at(o, a, 0), 0), inner * sizeof(Bits));
      continue;
    }
    for (std::int64_t i = 0; i < inner; ++i) {
      const std::int64_t index = indices.at(o, a, i);
      std::memcpy(out + i, indices.has(index) ? table + gather.strides.offset(o, index, i) : &invalid, sizeof(Bits));
    }
  }
}

/// Adds the terms of one outer index that go to the `owned` indices of the table.
void scatter_into(Simd simd, const kernels::ScatterAdd& scatter, std::int64_t o, Range owned) {
  const kernels::Indices& indices = scatter.indices;
  const std::int64_t inner = indices.sizes.inner;
  float* table = scatter.table + o * indices.limit * inner;
  const auto owns = [=](std::int64_t index) { return index >= owned.begin && index < owned.end(); };
  Tile buffer;
  for (std::int64_t a = 0; a < indices.sizes.along; ++a) {
    const std::int64_t first = indices.at(o, a, 0);
    const bool is_whole_row = indices.strides.inner == 0 && indices.has(first);
    if (is_whole_row && !owns(first)) continue;
    for_each_piece({0, inner}, tile_size, [&](Range piece) {
      const Operand source = scatter.source + ((o * indices.sizes.along + a) * inner + piece.begin);
      const float* terms = read_floats(simd, source, buffer.data(), piece.size);
      float* sums = table + piece.begin;
      if (is_whole_row) {
#pragma omp simd
        for (std::int64_t i = 0; i < piece.size; ++i) sums[first * inner + i] += terms[i];
        return;
      }
      for (std::int64_t i = 0; i < piece.size; ++i) {
        const std::int64_t index = indices.at(o, a, piece.begin + i);
        if (owns(index)) sums[index * inner + i] += terms[i];
        if (scatter.marks_invalid && owns(0) && !indices.has(index)) sums[i] = NAN;
      }
    });
  }
}

}  // namespace

void execute(const Team& team, const kernels::Gather& gather) {
  const kernels::Axes& sizes = gather.indices.sizes;
  if (sizes.count() == 0) return;
  team.parallel_for(sizes.outer * sizes.along, sizes.inner, [&](Range lines) {
    const std::int64_t bytes = size_of(gather.out.type);
    if (bytes == 1) return gather_lines<std::uint8_t>(gather, lines);
    if (bytes == 2) return gather_lines<std::uint16_t>(gather, lines);
    gather_lines<std::uint32_t>(gather, lines);
  });
}

/// Each value of the table has one thread, which adds its terms in their order.
void execute(const Team& team, const kernels::ScatterAdd& scatter) {
  const kernels::Axes& sizes = scatter.indices.sizes;
  if (sizes.count() == 0) return;
  const bool shares_tables = sizes.outer < team.threads && scatter.indices.strides.inner == 0;
  const std::int64_t owners = shares_tables ? team.threads : 1;
  team.parallel_for(sizes.outer * owners, sizes.along * sizes.inner / owners, [&](Range jobs) {
    for (std::int64_t job = jobs.begin; job < jobs.end(); ++job)
      scatter_into(team.simd, scatter, job / owners, even_part({0, scatter.indices.limit}, owners, job % owners));
  });
}

}  // namespace ringfuse::cpu
