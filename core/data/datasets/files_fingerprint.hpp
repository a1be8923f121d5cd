#pragma once

#include <cstdint>

#include <ringfuse/core/data/formats/samples.hpp>

namespace ringfuse::data {

/// One rank's share of a fingerprint of image files. The sum of all shares does not depend on the number of ranks.
///
/// It covers each file's size and its end, as much as `fingerprint_bytes` allows. An edit anywhere in a JPEG or a PNG
/// seldom leaves those alone.
std::uint64_t print_files(const Samples& samples, int rank, int ranks);

}  // namespace ringfuse::data
