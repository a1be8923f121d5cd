#pragma once

#include <optional>
#include <tuple>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/samples.hpp>

// What some evenly spread samples say about all. Everything here throws InputError.

namespace ringfuse::data {

struct FileSurvey {
  image::Size size;  ///< Zero unless they have one size.
  bool are_grey = false;

  static auto fields(auto& self) { return std::tie(self.size.height, self.size.width, self.are_grey); }
};

/// Of image files. They are grey if one is stored so, and none has a colour.
FileSurvey survey_files(const Samples& samples);

struct ValueSurvey {
  bool are_bytes = false;  ///< Whole numbers from 0 to 255, and not just 0 and 1.
  float largest = 0;       ///< In magnitude.

  static auto fields(auto& self) { return std::tie(self.are_bytes, self.largest); }
};

/// Of floats.
ValueSurvey survey_values(const Samples& samples);

/// Each channel's mean and standard deviation, which is 1 for a constant one. Corrupt images are passed over.
Normalization measure_normalization(const Dataset& dataset);

}  // namespace ringfuse::data
