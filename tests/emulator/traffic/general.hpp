#pragma once

#include <algorithm>

#include "emulator/traffic/sizes.hpp"

namespace emulator::traffic {

/// A broadcast value counts once.
inline std::int64_t distinct_values(const Extents& extents, const StridedOperand& operand) {
  std::int64_t count = 1;
  for (int dim = 0; dim < extents.rank; ++dim) count *= operand.strides[dim] != 0 ? extents.sizes[dim] : 1;
  return count;
}

inline std::int64_t distinct_values(const Axes& size, const Axes& strides) {
  return (strides.outer != 0 ? size.outer : 1) * (strides.along != 0 ? size.along : 1) *
         (strides.inner != 0 ? size.inner : 1);
}

std::int64_t bytes_of(const Map& map, const auto& /*split*/, std::int64_t /*jobs*/) {
  std::int64_t bytes = map.extents.count() * sizes({map.out.first});
  for (const StridedOperand& input : map.inputs) bytes += distinct_values(map.extents, input) * sizes({input.first});
  return bytes;
}

template <class Word>
std::int64_t bytes_of(const StridedCopy& copy, std::int64_t /*groups*/, Word /*word*/) {
  return (distinct_values(copy.extents, copy.from) + copy.extents.count()) * std::int64_t{sizeof(Word)};
}
inline std::int64_t bytes_of(const StridedCopy& copy, std::int64_t /*across*/, std::int64_t /*down*/,
                             std::int64_t /*tiles*/) {
  return (distinct_values(copy.extents, copy.from) + copy.extents.count()) * sizes({copy.to.first});
}

std::int64_t bytes_of(const Reduce& reduce, const auto& plan) {
  return distinct_values(reduce.sizes, reduce.strides) * sizes({reduce.in}) +
         reduce.sizes.outer * reduce.sizes.inner * (sizes({reduce.center}) + plan.parts * sizes({reduce.out}));
}

inline std::int64_t bytes_of(const Softmax& each) { return each.rows * each.columns * sizes({each.in, each.out}); }
inline std::int64_t bytes_of(const SoftmaxGradient& each) {
  return each.forward.rows * each.forward.columns * sizes({each.forward.out, each.upstream, each.gradient});
}

/// Both assume that all indices are distinct, as far as the table allows.
template <class Word>
std::int64_t bytes_of(const Gather& gather, Word /*invalid*/) {
  const Axes& size = gather.indices.sizes;
  return 4 * distinct_values(size, gather.indices.strides) +
         size.outer * size.inner * (size.along + std::min(size.along, gather.indices.limit)) *
             std::int64_t{sizeof(Word)};
}
std::int64_t bytes_of(const ScatterAdd& scatter, const auto& shares) {
  const Axes& size = scatter.indices.sizes;
  return 4 * distinct_values(size, scatter.indices.strides) + size.count() * sizes({scatter.source}) +
         8 * size.outer * size.inner * std::min(size.along, shares.bands * scatter.indices.limit);
}

}  // namespace emulator::traffic
