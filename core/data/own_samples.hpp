#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include <ringfuse/core/random.hpp>
#include <ringfuse/core/shape.hpp>

// Lets a program supply its own samples, in place of files that ringfuse reads.

namespace ringfuse {

/// The shape of every sample. Set either `classes` or `targets`.
struct SampleForm {
  Shape input;               ///< Images are [height, width, channels].
  std::int64_t classes = 0;  ///< For classification.
  std::int64_t targets = 0;  ///< For regression: the values to predict.

  /// If the targets are fields: their shape, [grid..., channels], with `targets` elements.
  Shape output{};

  bool operator==(const SampleForm&) const = default;
};

/// One sample for `OwnSamples::read` to fill in: `input`, and `label` or `targets`. All start as zeros.
struct Sample {
  std::int64_t index = 0;
  Random random{0};  ///< For augmentation. It follows from the seed, the epoch and the index.
  std::span<float> input{};
  std::span<float> targets{};
  std::int32_t label = 0;
};

/// A data set that is read by index. Every rank defines the same one, and reads its share of each batch.
struct OwnSamples {
  SampleForm form;
  std::int64_t count = 0;

  /// Called on several threads at once. What it writes must depend on `index` and `random` alone.
  std::function<void(Sample& sample)> read;

  /// Identifies the data when ranks are compared and when a run resumes. If it is empty, a fingerprint of some samples
  /// is used.
  std::string identity{};
};

}  // namespace ringfuse
