#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ringfuse/core/io/extent.hpp>

namespace ringfuse::io {

/// No deflated byte stands for more than so many.
inline constexpr std::int64_t best_deflate_ratio = 1032;

inline bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

/// Both throw InputError for other kinds of packing.
bool is_packed(const Extent& file);

/// What `source` unpacks to if it is gzipped, and else the same bytes. Checksums are verified at the end.
Source unpacked(Source source, const std::string& name);

}  // namespace ringfuse::io
