#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include <ringfuse/core/random.hpp>
#include <ringfuse/core/shape.hpp>

// A program's own data.

namespace ringfuse {

/// What each sample is like. Set either `classes` or `targets`.
struct SampleForm {
  Shape input;               ///< Images are [height, width, channels].
  std::int64_t classes = 0;  ///< For classification.
  std::int64_t targets = 0;  ///< For regression: the values to predict.

  bool operator==(const SampleForm&) const = default;
};

/// One to fill in: `input`, and `label` or `targets`. All start as zeros.
struct Sample {
  std::int64_t index = 0;
  Random random{0};  ///< For augmentation. It follows from the seed, the epoch and the index.
  std::span<float> input{};
  std::span<float> targets{};
  std::int32_t label = 0;
};

/// Every rank has the same ones, and reads its share of each step.
struct OwnSamples {
  SampleForm form;
  std::int64_t count = 0;

  /// Called on several threads at once. What it writes must depend on `index` and `random` alone.
  std::function<void(Sample& sample)> read;

  /// Tells this data from other data, when ranks are compared and when a run resumes. If it is empty, some of the
  /// samples do.
  std::string identity{};
};

}  // namespace ringfuse
