#pragma once

#include <memory>
#include <string>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/own_samples.hpp>

namespace ringfuse::data {

/// Throws InputError unless a model could be trained on such samples.
void check_form(const SampleForm& form);

/// Why passes in `type` cannot take one sample; empty if they can. `label` counts only if the form has classes.
std::string fault_of_sample(const SampleForm& form, DType type, std::span<const float> input,
                            std::span<const float> targets, std::int32_t label);

/// `part` is for messages, as in "training". Reading throws InputError for a sample with a fault.
std::unique_ptr<Dataset> make_own_dataset(OwnSamples samples, std::string part, DType type, Random random);

}  // namespace ringfuse::data
