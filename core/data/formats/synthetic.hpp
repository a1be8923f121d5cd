#pragma once

#include <cstdint>

#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/data/own_samples.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::data {

/// Random images with random labels, for measuring speed without files. The shape is [height, width, channels].
Samples make_synthetic(std::int64_t size, const Shape& shape, std::int64_t classes, Random random);

/// Replaces the labels by random targets that have the means and deviations of `spec`.
void give_synthetic_targets(Samples& samples, const TargetSpec& spec, Random random);

/// Random input and target fields, with a mean of 0 and a standard deviation of 1.
OwnSamples make_synthetic_fields(std::int64_t size, const SampleForm& form, Random random);

}  // namespace ringfuse::data
