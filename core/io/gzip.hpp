#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ringfuse/core/io/file_range.hpp>

// Reads gzipped data as if it were plain.

namespace ringfuse::io {

/// The highest compression ratio that deflate can reach.
inline constexpr std::int64_t best_deflate_ratio = 1032;

inline bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

/// Whether the file is gzipped. This and `decompressed` throw InputError for zstd, xz and bzip2.
bool is_compressed(const FileRange& file);

/// Decompresses `source` if it is gzipped, and else passes it through. Checksums are verified at the end.
Source decompressed(Source source, const std::string& name);

}  // namespace ringfuse::io
