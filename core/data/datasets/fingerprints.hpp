#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/core/data/formats/samples.hpp>

// Fingerprints of samples, which tell whether ranks, runs and weights have the same data. Checkpoints and weights store
// them, so their values must not change.

namespace ringfuse::data {

/// Of the labels and some samples. For stored values it is the same in any format.
std::string fingerprint_of(const Samples& samples);

/// The two halves of a DataFingerprint.
std::string quick_print_of(const Samples& samples);
std::string prints_of_some(const Samples& samples);

/// Whether samples that `prints_of_some` gave are among these, as far as a bounded search shows.
bool has_any_of(const Samples& samples, const std::string& prints);

/// One rank's share of a fingerprint of image files. The sum of all shares does not depend on the number of ranks.
///
/// It covers each file's size and its end, as much as `fingerprint_bytes` allows. An edit anywhere in a JPEG or a PNG
/// seldom leaves those alone.
std::uint64_t print_files(const Samples& samples, int rank, int ranks);

}  // namespace ringfuse::data
