#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Segment;

/// The lanes are spelled out, so that every SIMD level adds in the same order and all ranks clip alike.
float sum_of_squares(const float* values, std::int64_t count, float factor) {
  constexpr std::int64_t lanes = 64;
  std::array<float, lanes> sums{};
  const auto add = [&](std::int64_t start, std::int64_t width) {
#pragma omp simd
    for (std::int64_t lane = 0; lane < width; ++lane) {
      const float value = values[start + lane] * factor;
      sums[lane] += value * value;
    }
  };
  const std::int64_t whole = count - count % lanes;
  for (std::int64_t start = 0; start < whole; start += lanes) add(start, lanes);
  add(whole, count - whole);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

template <class Rule, class Formula>
void update_piece(const kernels::Update<Rule>& update, Formula formula, Range piece) {
  float* gradients = update.target.gradients;
  float* weights = update.target.weights;
  float* firsts = update.first_moments;
  float* seconds = update.second_moments;
  const std::int64_t end = piece.end();
#pragma omp simd
  for (std::int64_t i = piece.begin; i < end; ++i) {
    if constexpr (Rule::moments == 2) {
      formula(gradients[i], weights[i], firsts[i], seconds[i]);
    } else if constexpr (Rule::moments == 1) {
      formula(gradients[i], weights[i], firsts[i], 0);
    } else {
      formula(gradients[i], weights[i], 0, 0);
    }
  }
}

}  // namespace

void execute(const Team& team, const kernels::SegmentSquares& squares) {
  const float unscale = squares.scale != nullptr ? 1 / *squares.scale : 1;
  team.parallel_for(squares.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = squares.segments[index];
      squares.sums[index] = sum_of_squares(squares.values + segment.offset, segment.count, unscale);
    }
  });
}

void execute(const Team& team, const kernels::SegmentChecksums& checksums) {
  team.parallel_for(checksums.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = checksums.segments[index];
      std::uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
      for (std::int64_t i = segment.offset; i < segment.offset + segment.count; ++i) sum += checksums.term(i);
      checksums.sums[index] = sum;
    }
  });
}

void execute(const Team& /*team*/, const kernels::DecideStep& decision) {
  const float* end = decision.sums + decision.segment_count;
  const float* first_bad = std::find_if(decision.sums, end, [](float sum) { return !std::isfinite(sum); });
  decision.decide(std::accumulate(decision.sums, end, 0.0), first_bad - decision.sums);
}

void execute(const Team& team, const kernels::SegmentRanges& ranges) {
  team.parallel_for(ranges.segment_count, Segment::max_count, [&](Range part) {
    std::array<std::uint8_t, Segment::max_count> magnitudes;
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const std::int32_t count = ranges.segments[index].count;
      const float* values = ranges.values + ranges.segments[index].offset;
#pragma omp simd
      for (std::int32_t i = 0; i < count; ++i) magnitudes[i] = kernels::SegmentRanges::magnitude_of(values[i]);
      for (std::uint8_t magnitude = 0; magnitude < kernels::magnitude_count; ++magnitude) {
        std::uint16_t found = 0;
        for (std::int32_t i = 0; i < count; ++i) found += magnitudes[i] == magnitude ? 1 : 0;
        ranges.counts[index * kernels::magnitude_count + magnitude] += found;
      }
    }
  });
}

/// Rounds each piece of new weights while it is in cache.
template <class Rule>
void execute(const Team& team, const kernels::Update<Rule>& update) {
  const kernels::UpdateTarget& target = update.target;
  if (target.state->skip) return;
  team.parallel_for(target.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = target.segments[index];
      if (target.is_unused(segment.tensor)) continue;
      const auto formula = update.rule.at(segment, *target.state);
      for_each_piece({segment.offset, segment.count}, tile_size, [&](Range piece) {
        update_piece(update, formula, piece);
        if (Rule::moves_weights && target.half_weights) {
          narrow(team.simd, target.weights + piece.begin, target.half_weights + piece.begin, piece.size);
        }
      });
    }
  });
}

template void execute(const Team&, const kernels::Update<kernels::SgdRule>&);
template void execute(const Team&, const kernels::Update<kernels::AdamRule<true>>&);
template void execute(const Team&, const kernels::Update<kernels::AdamRule<false>>&);
template void execute(const Team&, const kernels::Update<kernels::LambStepRule>&);

}  // namespace ringfuse::cpu
