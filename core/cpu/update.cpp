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

/// Calls `update(piece, decays)` over all parameters, and rounds each piece of new weights while it is in cache.
template <class Update>
void update_weights(const Team& team, const kernels::UpdateTarget& target, const Update& update) {
  if (target.state->skip) return;
  team.share(target.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = target.segments[index];
      if (target.leaves_alone(segment)) continue;
      for_each_piece({segment.offset, segment.count}, tile_size, [&](Range piece) {
        update(piece, segment.decays);
        if (target.half_weights) {
          narrow(team.simd, target.weights + piece.begin, target.half_weights + piece.begin, piece.size);
        }
      });
    }
  });
}

}  // namespace

void execute(const Team& team, const kernels::SegmentSquares& squares) {
  const float unscale = 1 / squares.state->loss_scale;
  team.share(squares.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = squares.segments[index];
      squares.sums[index] = sum_of_squares(squares.gradients + segment.offset, segment.count, unscale);
    }
  });
}

void execute(const Team& team, const kernels::SegmentChecksums& checksums) {
  team.share(checksums.segment_count, Segment::max_count, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) {
      const Segment segment = checksums.segments[index];
      std::uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
      for (std::int64_t i = segment.offset; i < segment.offset + segment.count; ++i) sum += checksums.term(i);
      checksums.sums[index] = sum;
    }
  });
}

void execute(const Team& /*team*/, const kernels::JudgeStep& judge) {
  const float* end = judge.sums + judge.segment_count;
  const float* first_bad = std::find_if(judge.sums, end, [](float sum) { return !std::isfinite(sum); });
  judge.decide(std::accumulate(judge.sums, end, 0.0), first_bad - judge.sums);
}

void execute(const Team& team, const kernels::SgdUpdate& update) {
  update_weights(team, update.target, [&](Range piece, bool decays) {
    const kernels::SgdUpdate sgd = update;  // A copy, which the stores below cannot alias.
    const float factor = sgd.target.state->gradient_factor;
    const std::int64_t end = piece.end();
#pragma omp simd
    for (std::int64_t i = piece.begin; i < end; ++i) {
      sgd.formula(sgd.target.gradients[i] * factor, decays, sgd.target.weights[i], sgd.velocities[i]);
    }
  });
}

}  // namespace ringfuse::cpu
