#include <algorithm>
#include <array>
#include <cmath>

#include <ringfuse/models/patch_grid.hpp>

namespace ringfuse::models {
namespace {

struct CubicTap {
  std::int64_t place = 0;
  double weight = 0;
};

/// The four of `from` samples that make sample `index` of `to`. This is Keys' cubic with PyTorch's a = -0.75, on
/// samples that lie at the centres of their cells.
std::array<CubicTap, 4> cubic_taps(std::int64_t index, std::int64_t from, std::int64_t to) {
  constexpr double a = -0.75;
  const double centre = (static_cast<double>(index) + 0.5) * static_cast<double>(from) / static_cast<double>(to) - 0.5;
  auto place = static_cast<std::int64_t>(std::floor(centre)) - 1;
  std::array<CubicTap, 4> taps;
  for (CubicTap& tap : taps) {
    const double x = std::abs(static_cast<double>(place) - centre);
    tap = {std::clamp<std::int64_t>(place++, 0, from - 1),
           x <= 1 ? 1 + x * x * ((a + 2) * x - (a + 3)) : a * (x - 1) * (x - 2) * (x - 2)};
  }
  return taps;
}

}  // namespace

Shape shape_before_interpolation(const Module& model, const ModelParameter& each) {
  const auto* patched = dynamic_cast<const PatchModel*>(&model);
  if (patched == nullptr || !each.name.ends_with("position_embeddings")) return {};
  const auto [saved, own] = patched->grids();
  return saved == own ? Shape() : Shape{1, 1 + saved.patches(), each.parameter->shape().back()};
}

std::vector<float> interpolate_positions(const Module& model, const std::vector<float>& saved) {
  const auto [from, to] = dynamic_cast<const PatchModel&>(model).grids();
  const std::int64_t width = std::ssize(saved) / (1 + from.patches());
  std::vector<float> values((1 + to.patches()) * width);
  std::copy_n(saved.begin(), width, values.begin());
  for (std::int64_t patch = 0; patch < to.patches(); ++patch) {
    for (const CubicTap& row : cubic_taps(patch / to.columns, from.rows, to.rows)) {
      for (const CubicTap& column : cubic_taps(patch % to.columns, from.columns, to.columns)) {
        const std::int64_t source = (1 + row.place * from.columns + column.place) * width;
        const auto weight = static_cast<float>(row.weight * column.weight);
        for (std::int64_t i = 0; i < width; ++i) values[(1 + patch) * width + i] += weight * saved[source + i];
      }
    }
  }
  return values;
}

}  // namespace ringfuse::models
