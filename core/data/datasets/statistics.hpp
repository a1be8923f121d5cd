#pragma once

#include <cmath>
#include <tuple>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/formats/samples.hpp>

// What some evenly spread samples say about all. Everything here throws InputError.

namespace ringfuse::data {

struct FileSurvey {
  image::Size size;           ///< Zero unless they have one size.
  bool are_grey = false;      ///< One is stored so, and none has a colour.
  bool have_16_bits = false;  ///< All of them.

  static auto fields(auto& self) {
    return std::tie(self.size.height, self.size.width, self.are_grey, self.have_16_bits);
  }
};

FileSurvey survey_files(const Samples& samples, image::Alpha alpha);

/// Of one channel, or one feature.
struct Spread {
  double least = INFINITY;
  double most = -INFINITY;
  double mean = 0;
  double deviation = 0;
  double next_least = INFINITY;  ///< The least but for `least` itself, and so the next.
  double next_most = -INFINITY;
  std::int64_t sample_of_least = 0;
  std::int64_t sample_of_most = 0;

  double largest() const { return std::fmax(-least, most); }

  /// Zero if the values differ by no more than their rounding.
  double range() const { return most - least > 1e-15 * largest() ? most - least : 0; }

  static auto fields(auto& self) {
    return std::tie(self.least, self.most, self.mean, self.deviation, self.next_least, self.next_most,
                    self.sample_of_least, self.sample_of_most);
  }
};

struct ValueSurvey {
  std::vector<Spread> channels;
  double typical = 0;            ///< The median over the samples of their largest magnitude, which no outlier moves.
  bool are_bytes = true;         ///< Whole numbers from 0 to 255.
  bool are_scaled_bytes = true;  ///< Such numbers divided by 255.

  double largest() const;

  static auto fields(auto& self) {
    return std::tie(self.channels, self.typical, self.are_bytes, self.are_scaled_bytes);
  }
};

/// Of at most so many samples, and 2^26 values unless 64 samples have more. The first is for stored values, and the
/// second for images as a model gets them; it passes corrupt ones over.
ValueSurvey survey_values(const Samples& samples, std::int64_t most_samples);
ValueSurvey survey_values(const Dataset& dataset, std::int64_t most_samples);

}  // namespace ringfuse::data
