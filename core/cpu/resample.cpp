#include <algorithm>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

// Each row of the result is made in two steps: a weighted sum of whole rows, and then the sums along that one row.

namespace ringfuse::cpu {
namespace {

class RowResampler {
 public:
  RowResampler(Simd simd, const kernels::Resample& resample)
      : simd_(simd),
        resample_(resample),
        source_(resample.from_length(resample.images.width) * resample.images.channels),
        blend_(source_.size()),
        result_(resample.to_length(resample.images.width) * resample.images.channels) {
    const std::int64_t channels = resample.images.channels;
    for (std::int64_t x = 0; x < resample.to_length(resample.images.width); ++x) {
      resample.images.width.for_each_source(x, resample.is_gradient, [&](std::int64_t source, float weight) {
        terms_.push_back({source * channels, x * channels, weight});
      });
    }
  }

  void run(std::int64_t row) {
    blend_rows(row);
    const Operand to = resample_.to + row * std::ssize(result_);
    float* sums = place_for(to, result_.data());
    std::fill_n(sums, result_.size(), 0.0F);
    for (const Term& term : terms_)
      add_scaled(term.weight, &blend_[term.from], sums + term.to, resample_.images.channels);
    write_floats(simd_, sums, to, std::ssize(result_));
  }

 private:
  /// The offsets are in a row of the source and of the result.
  struct Term {
    std::int64_t from;
    std::int64_t to;
    float weight;
  };

  static void add_scaled(float weight, const float* values, float* sums, std::int64_t count) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * values[i];
  }

  void blend_rows(std::int64_t row) {
    const kernels::ResampleAxis& depth = resample_.images.depth;
    const kernels::ResampleAxis& height = resample_.images.height;
    const std::int64_t plane = row / resample_.to_length(height);
    const std::int64_t first_plane = plane / resample_.to_length(depth) * resample_.from_length(depth);
    const std::int64_t size = std::ssize(source_);
    std::ranges::fill(blend_, 0.0F);
    depth.for_each_source(plane % resample_.to_length(depth), resample_.is_gradient, [&](std::int64_t z, float outer) {
      height.for_each_source(
          row % resample_.to_length(height), resample_.is_gradient, [&](std::int64_t y, float inner) {
            const Operand from = resample_.from + ((first_plane + z) * resample_.from_length(height) + y) * size;
            add_scaled(outer * inner, read_floats(simd_, from, source_.data(), size), blend_.data(), size);
          });
    });
  }

  Simd simd_;
  const kernels::Resample& resample_;
  std::vector<float> source_;
  std::vector<float> blend_;
  std::vector<float> result_;
  std::vector<Term> terms_;
};

}  // namespace

void execute(const Team& team, const kernels::Resample& resample) {
  const auto& [batch, channels, depth, height, width] = resample.images;
  const std::int64_t rows = resample.to_length(depth) * resample.to_length(height);
  const std::int64_t pixels = resample.images.in_pixels() + resample.images.out_pixels();
  team.parallel_for(batch * rows, pixels * channels / rows, [&](Range part) {
    RowResampler resampler(team.simd, resample);
    for (std::int64_t row = part.begin; row < part.end(); ++row) resampler.run(row);
  });
}

}  // namespace ringfuse::cpu
