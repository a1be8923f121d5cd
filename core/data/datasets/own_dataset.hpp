#pragma once

#include <memory>
#include <string>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/own_samples.hpp>

// Makes a Dataset of the samples that a program supplies, and checks them.

namespace ringfuse::data {

/// Throws InputError unless a model could be trained on such samples.
void check_form(const SampleForm& form);

/// Says why a sample cannot be trained on in `type`; empty if it can. `label` is checked only if the form has classes.
/// With `masks_targets`, a target may be NaN.
std::string find_sample_error(const SampleForm& form, DType type, std::span<const float> input,
                              std::span<const float> targets, std::int32_t label, bool masks_targets = false);

/// `split` names the split in messages, as in "training". Reading an invalid sample throws InputError.
std::unique_ptr<Dataset> make_own_dataset(OwnSamples samples, std::string split, DType type, Random random,
                                          bool masks_targets = false);

}  // namespace ringfuse::data
