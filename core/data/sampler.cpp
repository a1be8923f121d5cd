#include <algorithm>
#include <bit>

#include <ringfuse/core/data/sampler.hpp>

namespace ringfuse::data {
namespace {

/// The value at one position of a random permutation of [0, count). A Feistel network permutes the next power of four,
/// and values past the end are permuted again. It needs no table, so a rank pays only for its own samples.
std::int64_t permute(std::int64_t position, std::int64_t count, Random random) {
  constexpr std::uint64_t rounds = 8;
  const auto half_bits = std::max<std::uint64_t>(3, (std::bit_width(static_cast<std::uint64_t>(count - 1)) + 1) / 2);
  const std::uint64_t half_mask = (std::uint64_t{1} << half_bits) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const std::uint64_t low = value & half_mask;
      value = (low << half_bits) | (((value >> half_bits) ^ random.bits(low * rounds + round)) & half_mask);
    }
  } while (value >= static_cast<std::uint64_t>(count));
  return static_cast<std::int64_t>(value);
}

}  // namespace

Range Sampler::positions(std::int64_t step) const {
  const std::int64_t begin = step % steps_per_epoch() * global_batch;
  return {begin, std::min(global_batch, samples - begin)};
}

std::vector<std::int64_t> Sampler::local_indices(std::int64_t step) const {
  const Range own = even_part(positions(step), ranks, rank);
  std::vector<std::int64_t> indices;
  indices.reserve(own.size);
  for (std::int64_t position = own.begin; position < own.end(); ++position) {
    indices.push_back(shuffle ? permute(position, samples, shuffle->fork(epoch_of(step))) : position);
  }
  return indices;
}

}  // namespace ringfuse::data
