#include <algorithm>
#include <cmath>

#include "support/reference.hpp"

namespace ringfuse::testing::reference {
namespace {

/// An op whose every output is a bias plus a sum of products. `terms(visit)` calls `visit(output, input, weight)` with
/// the indices of each product; `bias_of` gives an output's index in the bias.
template <class Terms, class BiasOf>
Result bilinear(const Array& x, const Array& weight, const Array& bias, const Shape& shape, Terms terms,
                BiasOf bias_of) {
  Array y(shape);
  for (std::int64_t out = 0; out < y.size(); ++out) y[out] = bias[bias_of(out)];
  terms([&](std::int64_t out, std::int64_t in, std::int64_t w) { y[out] += x[in] * weight[w]; });
  return {y, [=](const Array& dy) {
            Array dx(x.shape);
            Array dw(weight.shape);
            Array db(bias.shape);
            for (std::int64_t out = 0; out < dy.size(); ++out) db[bias_of(out)] += dy[out];
            terms([&](std::int64_t out, std::int64_t in, std::int64_t w) {
              dx[in] += dy[out] * weight[w];
              dw[w] += dy[out] * x[in];
            });
            return std::vector{dx, dw, db};
          }};
}

/// A window that slides over planes of one size.
struct Slide {
  std::int64_t height, width, size, stride, padding;

  std::int64_t out_height() const { return (height + 2 * padding - size) / stride + 1; }
  std::int64_t out_width() const { return (width + 2 * padding - size) / stride + 1; }
  std::int64_t out_pixels() const { return out_height() * out_width(); }

  /// Calls `visit(pixel, place)` for each pixel of the plane under the window of an output pixel.
  template <class Visit>
  void under(std::int64_t out_pixel, const Visit& visit) const {
    const std::int64_t top = out_pixel / out_width() * stride - padding;
    const std::int64_t left = out_pixel % out_width() * stride - padding;
    for (std::int64_t y = top; y < top + size; ++y) {
      for (std::int64_t x = left; x < left + size; ++x) {
        if (y >= 0 && y < height && x >= 0 && x < width) visit(y * width + x, (y - top) * size + x - left);
      }
    }
  }
};

/// An op that takes each output from one input, or is zero where the index is -1.
Result select(const Array& x, const Shape& shape, const std::vector<std::int64_t>& sources) {
  Array y(shape);
  for (std::int64_t out = 0; out < y.size(); ++out) y[out] = sources[out] < 0 ? 0 : x[sources[out]];
  return {y, [sources, input_shape = x.shape](const Array& dy) {
            Array dx(input_shape);
            for (std::int64_t out = 0; out < dy.size(); ++out) {
              if (sources[out] >= 0) dx[sources[out]] += dy[out];
            }
            return std::vector{dx};
          }};
}

}  // namespace

Result linear(const Array& x, const Array& weight, const Array& bias) {
  const std::int64_t outputs = weight.shape[0];
  const std::int64_t inputs = weight.shape[1];
  Shape shape = x.shape;
  shape.back() = outputs;
  const auto terms = [=, count = element_count(shape)](const auto& visit) {
    for (std::int64_t out = 0; out < count; ++out) {
      const std::int64_t row = out / outputs * inputs;
      const std::int64_t weight_row = out % outputs * inputs;
      for (std::int64_t i = 0; i < inputs; ++i) visit(out, row + i, weight_row + i);
    }
  };
  return bilinear(x, weight, bias, shape, terms, [=](std::int64_t out) { return out % outputs; });
}

Result conv2d(const Array& x, const Array& weight, const Array& bias, std::int64_t stride, std::int64_t padding) {
  const Slide slide{x.shape[2], x.shape[3], weight.shape[2], stride, padding};
  const std::int64_t channels = x.shape[1];
  const std::int64_t filters = weight.shape[0];
  const Shape shape{x.shape[0], filters, slide.out_height(), slide.out_width()};
  const auto filter_of = [=](std::int64_t out) { return out / slide.out_pixels() % filters; };
  const auto terms = [=, count = element_count(shape)](const auto& visit) {
    for (std::int64_t out = 0; out < count; ++out) {
      const std::int64_t image = out / slide.out_pixels() / filters;
      const std::int64_t filter = filter_of(out);
      slide.under(out % slide.out_pixels(), [&](std::int64_t pixel, std::int64_t place) {
        for (std::int64_t c = 0; c < channels; ++c) {
          visit(out, (image * channels + c) * slide.height * slide.width + pixel,
                (filter * channels + c) * slide.size * slide.size + place);
        }
      });
    }
  };
  return bilinear(x, weight, bias, shape, terms, filter_of);
}

Result max_pool2d(const Array& x, std::int64_t size, std::int64_t stride, std::int64_t padding) {
  const Slide slide{x.shape[2], x.shape[3], size, stride, padding};
  const Shape shape{x.shape[0], x.shape[1], slide.out_height(), slide.out_width()};
  std::vector<std::int64_t> sources(element_count(shape), -1);
  for (std::int64_t out = 0; out < std::ssize(sources); ++out) {
    const std::int64_t plane = out / slide.out_pixels() * slide.height * slide.width;
    slide.under(out % slide.out_pixels(), [&](std::int64_t pixel, std::int64_t /*place*/) {
      if (sources[out] < 0 || x[plane + pixel] > x[sources[out]]) sources[out] = plane + pixel;
    });
  }
  return select(x, shape, sources);
}

Result relu(const Array& x) {
  std::vector<std::int64_t> sources(x.size());
  for (std::int64_t i = 0; i < x.size(); ++i) sources[i] = x[i] > 0 ? i : -1;
  return select(x, x.shape, sources);
}

Result flatten(const Array& x) {
  return {{{x.shape[0], x.shape[1] * x.shape[2] * x.shape[3]}, x.values},
          [shape = x.shape](const Array& dy) { return std::vector{Array(shape, dy.values)}; }};
}

Result cross_entropy(const Array& logits, const std::vector<std::int32_t>& labels) {
  const std::int64_t classes = logits.shape.back();
  const auto rows = static_cast<double>(labels.size());
  Array loss(Shape{});
  Array slope(logits.shape);
  for (std::int64_t row = 0; row < std::ssize(labels); ++row) {
    const auto odds = [&](std::int64_t c) {
      return std::exp(logits[row * classes + c] - logits[row * classes + labels[row]]);
    };
    double sum = 0;
    for (std::int64_t c = 0; c < classes; ++c) sum += odds(c);
    loss[0] += std::log(sum) / rows;
    for (std::int64_t c = 0; c < classes; ++c) {
      slope[row * classes + c] = (odds(c) / sum - (c == labels[row] ? 1 : 0)) / rows;
    }
  }
  return {loss, [slope](const Array& upstream) {
            Array gradient = slope;
            for (double& value : gradient.values) value *= upstream[0];
            return std::vector{gradient};
          }};
}

Result then(const Result& first, const std::function<Result(const Array&)>& second) {
  const Result outer = second(first.value);
  return {outer.value, [first, outer](const Array& dy) { return first.gradients(outer.gradients(dy)[0]); }};
}

}  // namespace ringfuse::testing::reference
