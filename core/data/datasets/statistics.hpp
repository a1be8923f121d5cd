#pragma once

#include <cmath>
#include <tuple>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/formats/samples.hpp>

// Statistics of a split, estimated from evenly spaced samples. Everything here throws InputError.

namespace ringfuse::data {

struct ImageFileStats {
  image::Size size;           ///< Zero unless all images have the same size.
  bool are_grey = false;      ///< At least one is stored as grey, and none has a colour.
  bool have_16_bits = false;  ///< All images have 16 bits per value.

  static auto fields(auto& self) {
    return std::tie(self.size.height, self.size.width, self.are_grey, self.have_16_bits);
  }
};

ImageFileStats measure_image_files(const Samples& samples, image::Alpha alpha);

/// The values of one channel, or of one feature.
struct ChannelStats {
  double min = INFINITY;
  double max = -INFINITY;
  double mean = 0;
  double deviation = 0;
  double second_min = INFINITY;  ///< The second smallest distinct value.
  double second_max = -INFINITY;
  std::int64_t sample_of_min = 0;
  std::int64_t sample_of_max = 0;

  /// Welford's method, since the mean may be far larger than the spread. `weight` is 1 over the number of values so
  /// far. Until `finish`, `deviation` is the sum of the squares.
  void add(double x, std::int64_t sample, double weight) {
    if (x < second_min || x > second_max) note_extreme(x, sample);
    const double step = x - mean;
    mean += step * weight;
    deviation += step * (x - mean);
  }
  void note_extreme(double x, std::int64_t sample);
  void finish(double count);

  double largest() const { return std::fmax(-min, max); }

  /// Zero if the values differ by no more than their rounding.
  double range() const { return max - min > 1e-15 * largest() ? max - min : 0; }

  static auto fields(auto& self) {
    return std::tie(self.min, self.max, self.mean, self.deviation, self.second_min, self.second_max, self.sample_of_min,
                    self.sample_of_max);
  }
};

struct ValueStats {
  std::vector<ChannelStats> channels;
  double typical = 0;            ///< The median of the samples' largest magnitudes, which ignores outliers.
  bool are_bytes = true;         ///< Whole numbers from 0 to 255.
  bool are_scaled_bytes = true;  ///< Such numbers divided by 255.

  double largest() const;

  static auto fields(auto& self) {
    return std::tie(self.channels, self.typical, self.are_bytes, self.are_scaled_bytes);
  }
};

/// Both read at most `sample_limit` samples, and at most 2^26 values unless 64 samples have more. The first measures
/// stored values. The second measures images as a model gets them, and skips corrupt ones.
ValueStats measure_values(const Samples& samples, std::int64_t sample_limit);
ValueStats measure_values(const Dataset& dataset, std::int64_t sample_limit);

}  // namespace ringfuse::data
