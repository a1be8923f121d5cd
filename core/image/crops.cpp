#include <algorithm>
#include <cmath>

#include <ringfuse/core/image/crops.hpp>

namespace ringfuse::image {
namespace {

/// Halves go to the even neighbour, as in Python.
std::int64_t rounded(double value) { return std::llrint(value); }

double ratio(std::int64_t above, std::int64_t below) { return static_cast<double>(above) / static_cast<double>(below); }

AxisMapping middle(std::int64_t side, std::int64_t scaled_side, std::int64_t count) {
  const double step = ratio(side, scaled_side);
  return {count, static_cast<double>(rounded(ratio(scaled_side - count, 2))) * step, step, {0, side}};
}

View whole_of(Box box, Size target) {
  const auto axis = [](Range range, std::int64_t count) {
    return AxisMapping{count, static_cast<double>(range.begin), ratio(range.size, count), range};
  };
  return {axis(box.rows, target.height), axis(box.columns, target.width)};
}

}  // namespace

View centre_crop(Size image, Size target, double margin) {
  Size scaled{rounded(margin * static_cast<double>(target.height)),
              rounded(margin * static_cast<double>(target.width))};
  if (image.width * scaled.height >= image.height * scaled.width) {
    scaled.width = scaled.height * image.width / image.height;
  } else {
    scaled.height = scaled.width * image.height / image.width;
  }
  return {middle(image.height, scaled.height, target.height), middle(image.width, scaled.width, target.width)};
}

Size with_shortest_edge(Size image, std::int64_t length) {
  const std::int64_t shortest = std::min(image.height, image.width);
  return {length * image.height / shortest, length * image.width / shortest};
}

View processor_crop(Size image, Size resized, Size target, Filter filter) {
  const auto axis = [filter](std::int64_t side, std::int64_t resized_side, std::int64_t count) {
    const std::int64_t first = (resized_side - count) / 2;  // torchvision would round it.
    const double step = ratio(side, resized_side);
    return AxisMapping{count, static_cast<double>(first) * step, step, {0, side}, filter};
  };
  return {axis(image.height, resized.height, target.height), axis(image.width, resized.width, target.width), true};
}

View random_resized_crop(Size image, Size target, Random random) {
  constexpr double min_area = 0.08;
  constexpr double widest = 4.0 / 3;
  for (std::uint64_t attempt = 0; attempt < 10; ++attempt) {
    const Random draws = random.fork(attempt);
    const double area =
        static_cast<double>(image.height * image.width) * (min_area + (1 - min_area) * draws.uniform(0));
    const double aspect = std::pow(widest, 2.0 * draws.uniform(1) - 1);
    const Size crop{rounded(std::sqrt(area / aspect)), rounded(std::sqrt(area * aspect))};
    if (crop.height < 1 || crop.width < 1 || crop.height > image.height || crop.width > image.width) continue;
    return whole_of({{draws.below(image.height - crop.height + 1, 2), crop.height},
                     {draws.below(image.width - crop.width + 1, 3), crop.width}},
                    target);
  }
  const Size crop{std::min(image.height, rounded(widest * static_cast<double>(image.width))),
                  std::min(image.width, rounded(widest * static_cast<double>(image.height)))};
  return whole_of({{(image.height - crop.height) / 2, crop.height}, {(image.width - crop.width) / 2, crop.width}},
                  target);
}

}  // namespace ringfuse::image
