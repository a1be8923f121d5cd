#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/core/data/formats/samples.hpp>

// Fingerprints of samples, which tell whether ranks, runs and weights have the same data. Checkpoints and weights store
// them, so their values must not change.

namespace ringfuse::data {

/// Covers all labels and some samples. For stored values it is the same in any format.
std::string fingerprint_of(const Samples& samples);

/// These give DataFingerprint's `whole` and `probes`.
std::string quick_fingerprint(const Samples& samples);
std::string probe_fingerprints(const Samples& samples);

/// Whether `samples` include some that `probe_fingerprints` was given. The search is bounded, so it may miss them.
bool contains_probed_samples(const Samples& samples, const std::string& fingerprints);

/// One rank's share of a fingerprint of image files. The sum of all shares does not depend on the number of ranks.
///
/// It covers each file's size and its last bytes, as many as `fingerprint_bytes` allows. An edit anywhere in a JPEG or
/// a PNG nearly always changes those.
std::uint64_t fingerprint_files(const Samples& samples, int rank, int ranks);

}  // namespace ringfuse::data
